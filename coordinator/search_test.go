package coordinator

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
	"chunkline/source/chunk"
)

func TestSearchIgnoresCaseAndBoundsEachPage(t *testing.T) {
	t.Parallel()
	r, now := newReplica(), time.Now()
	apply := func(op *wire.Op) {
		if _, err := r.Apply((ledger.Stamp{Time: now.UnixNano(), Format: wire.Version}).Entry(&wire.Submission{Worker: "w", Ops: []*wire.Op{op}})); err != nil {
			t.Fatal(err)
		}
	}
	add := func(path string) {
		key := wire.NewKey(chunk.Generation{Path: path, ID: "g", Created: now})
		apply(&wire.Op{Kind: &wire.Op_GiveUp{GiveUp: &wire.GiveUp{Key: key, Reason: "it changed", Cancelled: true}}})
	}
	apply(&wire.Op{Kind: &wire.Op_Configure{Configure: &wire.Configure{Seed: "e", Settings: &wire.Settings{
		Lease: int64(time.Minute), ExpireAfter: int64(time.Hour), ForgetAfter: int64(time.Hour), MaxClockAhead: int64(time.Hour),
		MaxUnfinished: 10_000, MaxPaths: 2_000_000,
	}}}})
	// With the first of the two names, these fill the first page's budget exactly.
	for i := range 99_999 {
		add(fmt.Sprintf("m/%06d", i))
	}
	add("a/Οδός  Report.pdf")
	add("z/ΟΔΌΣ  REPORT.PDF")

	q := api.Query{Contains: "δόσ  rep", Limit: maxLimit}
	for i, want := range []string{"a/Οδός  Report.pdf", "z/ΟΔΌΣ  REPORT.PDF"} {
		page, err := r.list(t.Context(), q)
		found := slices.EqualFunc(page.Files, []string{want}, func(g api.Generation, path string) bool { return g.Path == path })
		if err != nil || !found || (page.Next == "") != (i == 1) {
			t.Fatalf("page %d is %+v, want only %s (error: %v)", i, page, want, err)
		}
		q.After = page.Next
	}
}
