package stager_test

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/stager"
)

const stripeSize = stripeChunks * chunkSize

func TestWholeFileIsCommittedOnlyAfterItsMerge(t *testing.T) {
	f := newFixture(t)
	data, chunks := newFile(chunkSize + 100)
	f.receive(chunks...)
	f.pass(2 * linger)
	if len(f.merges) != 1 {
		t.Fatalf("Merge was called %d times, want once", len(f.merges))
	}
	m := f.merges[0]
	if got, err := io.ReadAll(m.file.Content()); err != nil || !bytes.Equal(got, data) {
		t.Errorf("Merge was given %d bytes (error: %v), want those of the file", len(got), err)
	}
	f.wantCommitted(0)

	f.submit(&wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: m.task.Token}}})
	finish := &wire.Finish{Token: m.task.Token, Key: m.task.File.Key, Outcome: &wire.Finish_Written{Written: &wire.Written{}}}
	m.done(f.submit(&wire.Op{Kind: &wire.Op_Finish{Finish: finish}}).Views[0])
	f.wantCommitted(2)
	f.wantSegments()
	f.wantStaged(stager.Staged{Whole: int64(len(data))})
}

func TestWholeFileGoesIntoASegmentIfItsMergeHasNoOutcome(t *testing.T) {
	f := newFixture(t)
	data, chunks := newFile(100)
	f.receive(chunks...)
	if len(f.merges) != 1 {
		t.Fatalf("Merge was called %d times, want once", len(f.merges))
	}
	f.merges[0].done(nil)
	f.wantCommitted(1)
	f.wantSegments(data)
}

// A backlog of newer versions can shelve a file while it is being merged, and supersede it before its chunks are reported again.
func TestWholeFileThatIsShelvedDuringItsMergeAsksForNoReceipt(t *testing.T) {
	f := newFixture(t)
	_, chunks := newFile(100)
	f.receive(chunks...)
	f.coordinator.reportView = &wire.View{Verdict: wire.View_VERDICT_ENDED, Settled: true}
	f.merges[0].done(&wire.View{Verdict: wire.View_VERDICT_FAILED})
	f.wantCommitted(1)
	if got := f.coordinator.reports; len(got) != 1 || !got[0].Repeated {
		t.Errorf("the ledger heard %v, want one report that is marked as a repeat", got)
	}
}

func TestWholeStripeBecomesAPart(t *testing.T) {
	f := newFixture(t)
	data, chunks := newFile(3 * stripeSize)
	f.receive(chunks[stripeChunks : 2*stripeChunks]...)
	if len(f.target.parts) != 1 || !bytes.Equal(f.target.parts[2], data[stripeSize:2*stripeSize]) {
		t.Errorf("there are %d parts, want only the second stripe as part 2", len(f.target.parts))
	}
	f.wantCommitted(stripeChunks)
	f.wantSegments()
	f.wantStaged(stager.Staged{Parts: stripeSize})
}

func TestWholeStripeBecomesASegmentIfTheTargetTakesNoParts(t *testing.T) {
	f := newFixture(t)
	f.target.takesParts = false
	data, chunks := newFile(3 * stripeSize)
	f.receive(chunks[:stripeChunks]...)
	if len(f.target.parts) > 0 {
		t.Error("the target was given a part")
	}
	f.wantSegments(data[:stripeSize])
	f.wantCommitted(stripeChunks)
	f.wantStaged(stager.Staged{Segments: stripeSize})
}

func TestPartialStripeSpillsAfterLinger(t *testing.T) {
	f := newFixture(t)
	data, chunks := newFile(3 * stripeSize)
	f.receive(chunks[:2]...)
	f.pass(linger - job.Tick)
	f.wantSegments()
	if f.kafka.committed != 0 {
		t.Errorf("offset %d was committed while its chunks were only in memory", f.kafka.committed)
	}

	f.pass(job.Tick)
	f.wantSegments(data[:2*chunkSize])
	f.wantCommitted(2)
}

func TestRejectedGenerationBecomesDeadLetters(t *testing.T) {
	f := newFixture(t)
	f.coordinator.reportView = &wire.View{
		Verdict:   wire.View_VERDICT_REJECTED,
		Rejection: &wire.Rejection{Header: "file.created", Reason: "is wrong: check the sender's clock"},
	}
	_, chunks := newFile(3 * stripeSize)
	f.receive(chunks[:2]...)
	if len(f.kafka.deadLetters) != 2 {
		t.Fatalf("there are %d dead letters, want 2", len(f.kafka.deadLetters))
	}
	for i, letter := range f.kafka.deadLetters {
		const want = "the header file.created is wrong: check the sender's clock"
		if letter.Partition != partition || letter.Offset != int64(i) || letter.Reason != want {
			t.Errorf("dead letter %d is of %v at %d, with the reason %q; want %q", i, letter.Partition, letter.Offset, letter.Reason, want)
		}
	}
	f.wantCommitted(2)
	f.wantStaged(stager.Staged{})
}

func TestRevokeDropsWaitingChunks(t *testing.T) {
	f := newFixture(t)
	_, chunks := newFile(3 * stripeSize)
	f.receive(chunks[:2]...)
	if got := f.stager.Memory(); got < 3*chunkSize {
		t.Fatalf("the memory is %d, want at least the %d of the fetch buffer", got, 3*chunkSize)
	}
	f.stager.Revoke(partition)
	if got := f.stager.Memory(); got != 0 {
		t.Errorf("the memory is %d after the revocation, want 0", got)
	}
	// The partition's next owner reads the chunks again.
	f.pass(2 * linger)
	f.wantSegments()
	f.wantCommitted(0)
}

// wantCommitted checks the group's offset, after enough time for a commit.
func (f *fixture) wantCommitted(want int64) {
	f.Helper()
	if f.pass(time.Second); f.kafka.committed != want {
		f.Errorf("the committed offset is %d, want %d", f.kafka.committed, want)
	}
}

func (f *fixture) wantSegments(want ...[]byte) {
	f.Helper()
	if got := f.staging.segments; !slices.EqualFunc(got, want, bytes.Equal) {
		f.Errorf("the %d segments are not the %d that were expected", len(got), len(want))
	}
}

// wantStaged checks which way the bytes took, and that none is left in memory.
func (f *fixture) wantStaged(want stager.Staged) {
	f.Helper()
	if got := f.stager.Stats(); got.Staged != want || got.Memory != 0 {
		f.Errorf("%+v is staged and %d in memory, want %+v and 0", got.Staged, got.Memory, want)
	}
}

// The first copy may be one that the ledger has heard of, and then only the second tells it that a sender asks.
func TestARequestForAReceiptIsNotTakenForADuplicate(t *testing.T) {
	f := newFixture(t)
	f.coordinator.reportView = &wire.View{Verdict: wire.View_VERDICT_ENDED, Settled: true}
	_, chunks := newFile(2 * chunkSize)
	f.receive(chunks[1], chunks[1], chunks[1])
	if got := f.coordinator.reports; len(got) != 2 || got[0].Extents[0].Origin.First != 0 || got[1].Extents[0].Origin.First != 2 {
		t.Errorf("the ledger heard of %v, want the first copy and the latest", got)
	}
	f.pass(time.Second)
	f.wantCommitted(3)
}

func TestPartsAreNotPutWhereAnOlderGenerationWouldDropThem(t *testing.T) {
	for name, c := range map[string]struct {
		dropsParts, olderIsKept bool
		parts                   int
	}{
		"an older one that goes first": {true, true, 0},
		"one that will be superseded":  {true, false, 1},
		"parts that outlast it":        {false, true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.target.dropsParts = c.dropsParts
			f.submit(&wire.Op{Kind: &wire.Op_Upgrade{Upgrade: &wire.Upgrade{Version: wire.Version}}})
			_, older := newFile(3 * stripeSize)
			_, newer := newFile(3 * stripeSize)
			for _, r := range newer {
				r.Created, r.ID = r.Created.Add(time.Second), "newer"
				if c.olderIsKept {
					r.Lineage = "another"
				}
			}
			f.receive(older[0])
			f.receive(newer[:stripeChunks]...)
			if len(f.target.parts) != c.parts || len(f.staging.segments) != 1-c.parts {
				t.Errorf("the stripe is in %d parts and %d segments, want %d parts", len(f.target.parts), len(f.staging.segments), c.parts)
			}
		})
	}
}
