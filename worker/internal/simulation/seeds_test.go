package simulation

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	seeds     = flag.Uint64("seeds", usualSeeds, "how many seeds to run; 0 runs until stopped, from a seed taken from the clock")
	firstSeed = flag.Uint64("first", 1, "the first seed")
	stride    = flag.Uint64("stride", 1, "the distance between seeds; from -first 4, a stride of 7 runs only those with senders and several sites")
	oneSeed   = flag.Uint64("seed", 0, "run only this seed, and print its steps")
)

const usualSeeds, maxFailures = 500, 10

// rare is what the seeds must reach between them. Without this, a change to the
// workload could leave the checks with nothing to check.
var rare = []string{
	"published by PUT", "published by Complete", "part from segments", "stale PUT expired", "stale Complete refused",
	"PUT condition failed", "lease expired", "refetch", "orphan segment swept", "orphan upload aborted",
	"restored", "older generation landed late", "superseded", "expired", "refused", "gone from Kafka", "conflict",
	"dead letter", "gap", "path forgotten", "partition paused", "snapshot restored", "drained", "new epoch", "executor runs",
	"published by rename", "draft revoked", "stale rename refused", "disk full", "directory hangs",
	"published by a commit of blocks", "stale commit expired", "commit's condition failed", "commit's blocks were discarded",
	"upload in a directory", "staging disk full",
	"published from a delta", "base altered", "delta sent again in full", "dead letters retried", "refused again",
	"published from a base at another path", "deferred for another path's recipe", "base read at its kept name",
	"truncation found by reading", "truncation found by refetching",
	"behind a newer one", "published after a newer one failed", "delta waits", "search for a base",
	"sender crashed", "receipt requested", "file removed after its receipts", newETagAtLastAttempt,
	"kept beside", "kept among the versions", "written straight to its kept name", "not kept, since it has only grown",
	"an edit is kept", "an edit stays",
	"resent to a site", "a site is asked", "a site leaves", "marker published", "marker resent", "gaps made good",
}

func TestSeeds(t *testing.T) { runSeeds(t, *seeds, usualSeeds, rare, simulate) }

// runSeeds runs so many seeds, which between them must reach each of rare if they are no fewer than usual.
func runSeeds(t *testing.T, count, usual uint64, rare []string, simulate func(uint64, io.Writer) (tally, error)) {
	if *oneSeed != 0 {
		if _, err := simulate(*oneSeed, t.Output()); err != nil {
			t.Fatal(err)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	first := *firstSeed
	if count == 0 {
		first = uint64(time.Now().UnixMicro())
	}
	var (
		taken    atomic.Uint64
		failures atomic.Int64
		runners  sync.WaitGroup
		mu       sync.Mutex
		total    = tally{}
		example  = map[string]uint64{}
	)
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for n := taken.Add(1); (count == 0 || n <= count) && failures.Load() < maxFailures; n = taken.Add(1) {
				seed := first + (n-1)**stride
				seen, err := simulate(seed, nil)
				if err != nil {
					failures.Add(1)
					t.Errorf("seed %d: %v\nreproduce with: go test ./worker/internal/simulation -run %s -v -args -seed=%[1]d", seed, err, t.Name())
				}
				mu.Lock()
				for what, times := range seen {
					if total[what] += times; times > 0 && example[what] == 0 {
						example[what] = seed
					}
				}
				mu.Unlock()
				if n%5000 == 0 {
					t.Logf("%d seeds from %d", n, first)
				}
			}
		})
	}
	runners.Wait()

	var lines []string
	for _, what := range slices.Sorted(maps.Keys(total)) {
		lines = append(lines, fmt.Sprintf("%12d %s, as in seed %d", total[what], what, example[what]))
	}
	t.Logf("over all seeds:\n%s", strings.Join(lines, "\n"))
	for _, what := range rare {
		if total[what] == 0 && count >= usual && *stride == 1 && !t.Failed() {
			t.Errorf("no seed reached %q", what)
		}
	}
}

// These situations once made a seed fail.
const (
	// The merge gave the upload up, though Kafka no longer had its chunks.
	newETagAtLastAttempt = "a part has a new ETag at the last attempt to complete"
	// The checks took this for a broken promise, which it is not.
	reportAfterConfirm = "a write is reported after the next holder has confirmed"
	// Kafka deleted them before there was room, which fails their file and asks for a resend.
	chunksLeftInKafka = "chunks are left in Kafka for want of room"
	// A former owner had set the ledger back, and a search waited for records that had been read.
	ledgerBehindGroup = "the ledger waits for an offset that is committed"
	// The checks took this for a loss, though the older generation is then written to its kept name.
	putBeforeComplete = "a slow PUT lands just before a newer generation's Complete"
	// The checks took this for undoing an edit, though the redelivery began first and keeps the file.
	redeliveryOverAnEdit = "a repaired redelivery replaces a user's file"
	// The sender named the site as complete, which then released the marker at once.
	markerAwaitsGoneFile = "a marker waits for the receipt of a file that is gone"
	// The run went on waiting for that site.
	lastSiteLeavesRun = "the last site that could publish a run's file leaves"
	// The checks took it for a file that the marker follows.
	fileAfterListing = "a file appears between a marker's listing and its record"
	// The checks demanded the event, of which nothing was left.
	eventLostWithLedger = "a ledger is lost with an event, and Kafka has deleted the file"
	// The checks demanded that the new ledger abort it.
	uploadOfLostLedger = "a ledger is lost with an upload, and Kafka has deleted the file"
	// By a coordinator's clock that was behind, a generation seemed new, and was written again over an edit.
	editOutlastsLedger = "an edit stays after a lost ledger, whose clock is behind"
	editOutlastsPath   = "an edit stays at a forgotten path, whose ledger's clock is behind"
	// The checks allowed this loss only under the reason with which it first fails.
	spareExpires = "a generation that Kafka has lost is reopened, and expires"
	// The checks still expected the base to stay, though only timeouts had made the tasks fail.
	loanEndsOnFailures = "a base is given back while tasks keep failing"
	// No worker may stay frozen across a restore where requests never expire, and the model had let one write.
	frozenOverAnEdit = "a lost ledger's commit without an expiry comes for an edit that stays"
	// The ledger took the offset, which has no leader epoch, for one of the new log, and skipped records.
	resetThenTruncated = "a log is cut below the offset that an operator has set"
)

// Any change to the simulation sends a seed another way, so each must show that it
// still reaches its situation. TestSeeds names a seed for each one that it meets.
func TestSeedsThatOnceFailed(t *testing.T) {
	for situation, seed := range map[string]uint64{
		newETagAtLastAttempt: 194, reportAfterConfirm: 71398, chunksLeftInKafka: 49433, ledgerBehindGroup: 38053,
		putBeforeComplete: 26460, redeliveryOverAnEdit: 56005,
		markerAwaitsGoneFile: 33842, lastSiteLeavesRun: 49823, fileAfterListing: 58685, eventLostWithLedger: 17343,
		uploadOfLostLedger: 70886,
		editOutlastsLedger: 22752, editOutlastsPath: 11312, spareExpires: 33280,
		loanEndsOnFailures: 65871, frozenOverAnEdit: 62102, resetThenTruncated: 78521,
	} {
		seen, err := simulate(seed, nil)
		if err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		if seen[situation] == 0 {
			t.Errorf("seed %d no longer reaches this: %s. Take another from the output of `make simulate SEEDS=100000`", seed, situation)
		}
	}
}

func TestASeedRepeatsItself(t *testing.T) {
	for seed := uint64(1); seed <= 10; seed++ {
		var once, again strings.Builder
		_, _ = simulate(seed, &once) // TestSeeds judges the outcome
		_, _ = simulate(seed, &again)
		if once.Len() == 0 || once.String() != again.String() {
			t.Errorf("seed %d took different steps: traces of %d and %d bytes", seed, once.Len(), again.Len())
		}
	}
}
