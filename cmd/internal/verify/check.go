package verify

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/minio/crc64nvme"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
	"chunkline/source/retry"
	"chunkline/storage"
)

// reads is how often, and with what backoff, a file is read before it counts as unreadable.
var reads = retry.Policy{Initial: 400 * time.Millisecond, Max: time.Second, Attempts: 3}

var errInconclusive = errors.New("the read was inconclusive")

// Sums describe a file's bytes.
type Sums struct {
	Size   int64  `json:"size"`
	CRC64  string `json:"crc64"`
	SHA256 string `json:"sha256,omitempty"` // a sender need not give it
}

func sumsOf(g api.Generation) Sums { return Sums{*cmp.Or(g.Size, new(int64)), g.CRC64, g.SHA256} }

// difference is empty if found is what was expected.
func (expected Sums) difference(found Sums) string {
	switch {
	case found.Size != expected.Size:
		return fmt.Sprintf("its size is %d, and the sender's %d", found.Size, expected.Size)
	case found.CRC64 != expected.CRC64:
		return fmt.Sprintf("its CRC-64 is %s, and the sender's %s", found.CRC64, expected.CRC64)
	case found.SHA256 != expected.SHA256 && expected.SHA256 != "":
		return fmt.Sprintf("its SHA-256 is %s, and the sender's %s", found.SHA256, expected.SHA256)
	}
	return ""
}

// check calls a file damaged only if two reads agree, since the fault may lie in the network.
func (v Verifier) check(ctx context.Context, published api.Generation) (result Result, err error) {
	var earlier []Result
	err = reads.Do(ctx, func() (err error) {
		result, err = v.compare(ctx, published)
		if err == nil && (result.Outcome == Unreadable || result.Outcome == Damaged && !slices.Contains(earlier, result)) {
			earlier = append(earlier, result)
			if result.Outcome == Damaged {
				return errors.Join(errInconclusive, backoff.RetryAfter(0)) // the store answered, so there is nothing to wait for
			}
			return errInconclusive
		}
		return backoff.Permanent(err)
	})
	if ctx.Err() != nil || !errors.Is(err, errInconclusive) {
		return result, cmp.Or(ctx.Err(), err)
	}
	if result.Outcome == Damaged {
		result.Outcome, result.Reason = Unreadable, "no two readings agree; in the last, "+result.Reason
	}
	return result, v.reachable(ctx)
}

// compare reads a file once.
func (v Verifier) compare(ctx context.Context, published api.Generation) (Result, error) {
	r := Result{Path: published.Path, ID: published.ID, Expected: sumsOf(published)}
	verdict := func(outcome Outcome, reason ...string) (Result, error) {
		r.Outcome, r.Reason = outcome, strings.Join(reason, "; ")
		return r, nil
	}
	stored, found, err := v.read(ctx, published.Path)
	switch {
	case storage.KindOf(err) == storage.Missing:
		return verdict(Missing)
	case err != nil:
		return verdict(Unreadable, err.Error())
	}
	r.Found = found
	switch difference := r.Expected.difference(found); {
	case difference == "":
		return verdict(Intact)
	case stored == nil:
		return verdict(Damaged, difference, "something other than chunkline wrote it")
	case stored.Compare(generationOf(published)) == 0:
		return verdict(Damaged, difference)
	case stored.Compare(generationOf(published)) < 0:
		return verdict(Damaged, difference, "it is the older generation "+stored.ID)
	}

	// The ledger has a generation's sums before its merge begins.
	file, err := v.Ledger.File(ctx, published.Path)
	if err != nil && !notInLedger(err) {
		return r, err
	}
	for _, g := range append(file.History, file.Generation) {
		if g.CRC64 == "" || stored.Compare(generationOf(g)) != 0 {
			continue
		}
		r.ID, r.Expected = g.ID, sumsOf(g)
		if difference := r.Expected.difference(found); difference != "" {
			return verdict(Damaged, difference)
		}
		return verdict(Replaced, "the newer generation "+g.ID+" is there, and intact")
	}
	if last := lastPublished(file); last != nil && stored.Compare(generationOf(*last)) < 0 {
		// It has been replaced so often since that it is out of the history.
		return v.compare(ctx, *last)
	}
	return verdict(Damaged, r.Expected.difference(found), "it is generation "+stored.ID+", which the ledger does not know")
}

// read returns the generation that a file claims to be, and the sums of its bytes.
func (v Verifier) read(ctx context.Context, path string) (*chunk.Generation, Sums, error) {
	object, body, err := v.Dest.Open(ctx, path)
	if err != nil {
		return nil, Sums{}, err
	}
	defer body.Close()
	defer context.AfterFunc(ctx, func() { body.Close() })() // a file in a directory knows no context
	crc, sha := crc64nvme.New(), sha256.New()
	size, err := io.Copy(io.MultiWriter(crc, sha), body)
	return object.Generation, Sums{size, chunk.FormatCRC(crc.Sum64()), hex.EncodeToString(sha.Sum(nil))}, err
}

func generationOf(g api.Generation) chunk.Generation {
	return chunk.Generation{Path: g.Path, Created: g.Created, ID: g.ID}
}

func notInLedger(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Status == http.StatusNotFound
}
