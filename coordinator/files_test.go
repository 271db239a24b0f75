package coordinator

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
	"chunkline/source/chunk"
)

// interleaved is a context that does something each time it is asked whether it has ended.
type interleaved struct {
	context.Context
	do func()
}

func (c interleaved) Err() error {
	c.do()
	return c.Context.Err()
}

func TestFilteredListingLetsEntriesBeApplied(t *testing.T) {
	t.Parallel()
	paths := 10_000
	if os.Getenv("CHUNKLINE_TEST_FULL") != "" {
		paths = 1_000_000
	}
	r, now := newReplica(), time.Now()
	apply := func(op *wire.Op) {
		if _, err := r.Apply((ledger.Stamp{Time: now.UnixNano(), Format: wire.Version}).Entry(&wire.Submission{Worker: "w", Ops: []*wire.Op{op}})); err != nil {
			t.Fatal(err)
		}
	}
	key := func(path string) *wire.Key { return wire.NewKey(chunk.Generation{Path: path, ID: "g", Created: now}) }
	apply(&wire.Op{Kind: &wire.Op_Configure{Configure: &wire.Configure{Seed: "e", Settings: &wire.Settings{
		Lease: int64(time.Minute), ExpireAfter: int64(time.Hour), ForgetAfter: int64(time.Hour), MaxClockAhead: int64(time.Hour),
		MaxUnfinished: 10_000, MaxPaths: 2_000_000,
	}}}})
	for i := range paths {
		apply(&wire.Op{Kind: &wire.Op_GiveUp{GiveUp: &wire.GiveUp{Key: key(fmt.Sprintf("failed/%07d", i)), Reason: "it changed", Cancelled: true}}})
	}

	// These paths sort after the others, so the listing has yet to pass them when they come.
	var applied int
	var longest time.Duration
	last := time.Now()
	page, err := r.list(interleaved{t.Context(), func() {
		longest = max(longest, time.Since(last))
		apply(&wire.Op{Kind: &wire.Op_Report{Report: &wire.Report{File: &wire.File{Key: key(fmt.Sprintf("new/%07d", applied)), ChunkSize: 1}}}})
		applied, last = applied+1, time.Now()
	}}, api.Query{State: api.Receiving, Limit: maxLimit})
	t.Logf("%d entries were applied during a listing of %d paths, whose longest step took %v", applied, paths, longest)
	if err != nil || applied < paths/2000 || len(page.Files) != applied {
		t.Fatalf("the listing has %d of the %d files that came meanwhile (error: %v)", len(page.Files), applied, err)
	}
	for i, f := range page.Files {
		if f.Path != fmt.Sprintf("new/%07d", i) {
			t.Fatalf("file %d is %s", i, f.Path)
		}
	}
}
