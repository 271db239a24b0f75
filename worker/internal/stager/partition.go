package stager

import (
	"cmp"
	"container/list"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/worker/internal/record"
)

// partition is the state of one assignment.
type partition struct {
	Assignment
	began       int64 // the offset at which reading began
	next        int64 // the offset after the last record received
	end         int64 // the high watermark, when last heard of
	endKnown    bool  // Kafka gave it when it was last asked
	leaderEpoch int32 // of the last record received
	truncations int
	replayUntil int64 // records below this are read again because an operator asked
	committed   int64 // -1 until this worker has committed
	unfinished  int64 // what the last commit said of where the unfinished files begin
	recommit    bool  // that has changed
	writeAfter  int64 // under at-most-once, writes wait for a commit up to here
	// pending is the records that have not been released, by offset. No commit passes the first.
	pending list.List
	revoked bool
	retry   *retry // the latest of its dead letters, if any
	// retrying is set on the partition of a retry, which is not among the assigned ones.
	retrying *retry

	logStart int64
	atEnd    time.Time // when next last reached end
	// behindAt is next, if the latest Observe put the log start offset past it; else -1.
	behindAt int64

	references  int   // that have not been read in full
	buffered    int64 // bytes that wait for the rest of their stripe
	pausedSince time.Time
	pauseExempt bool // until its next batch
}

// unread is the number of records that have yet to be received.
func (p *partition) unread() int64 { return max(0, p.end-p.next) }

// Assign gives the stager a partition, to be read from where StartOffset said.
func (s *Stager) Assign(a Assignment, start Start, end int64) {
	s.Revoke(a.Partition)
	i, _ := s.search(a.Partition)
	s.partitions = slices.Insert(s.partitions, i, &partition{
		Assignment: a, next: start.Offset, leaderEpoch: start.LeaderEpoch, began: start.Offset, end: end, endKnown: end != math.MaxInt64,
		replayUntil: start.replayUntil, committed: -1, behindAt: -1,
	})
}

// Revoke takes a partition away. Its waiting chunks are dropped rather than
// spilled: their offsets are not committed, so the next owner reads them, and
// can still make whole stripes of them.
func (s *Stager) Revoke(id record.Partition) {
	p := s.assigned(id)
	if p == nil {
		return
	}
	s.partitions = slices.DeleteFunc(s.partitions, func(other *partition) bool { return other == p })
	if p.revoked = true; p.retry != nil {
		p.retry.revoked = true
	}
	s.pause(p, false) // a pause would outlast the assignment
	for _, f := range s.files.byAge {
		s.release(f.take((*pending).abandoned)...)
	}
	s.release(extract(&s.segments.chunks, (*pending).abandoned)...)
}

func (s *Stager) search(id record.Partition) (int, bool) {
	return slices.BinarySearchFunc(s.partitions, id, func(p *partition, id record.Partition) int {
		return cmp.Or(cmp.Compare(p.Topic, id.Topic), cmp.Compare(p.Number, id.Number))
	})
}

// assigned returns nil for a partition that is not this worker's.
func (s *Stager) assigned(id record.Partition) *partition {
	if i, found := s.search(id); found {
		return s.partitions[i]
	}
	return nil
}

// ReceiveUnder is Receive for records that were fetched under an assignment which may have ended since.
func (s *Stager) ReceiveUnder(serial uint64, b Batch) {
	if p := s.assigned(b.Partition); p != nil && p.Serial == serial {
		s.Receive(b)
	}
}

// Receive takes in records.
func (s *Stager) Receive(b Batch) {
	p := s.assigned(b.Partition)
	if p == nil || len(b.Records) == 0 || s.draining {
		return
	}
	s.now = s.Now()
	first := b.Records[0].Offset
	if first < p.next { // the offset was out of range, and there was no leader epoch to say more
		s.Truncate(Truncation{p.Partition, first, p.next, record.NoEpoch})
	}
	// Offsets may also be missing because of compaction or aborted transactions.
	// Only the log start offset tells of a loss.
	s.skipTo(p, min(first, b.Start))
	for _, r := range b.Records {
		s.accept(p, r)
		p.next, p.leaderEpoch = r.Offset+1, r.LeaderEpoch
	}
	p.pauseExempt, s.memory.received = false, true
	s.setEnd(p, b.End)
}

func (s *Stager) accept(p *partition, r record.Record) {
	if c := r.Chunk; c != nil && len(c.Path) > s.MaxPath {
		r = r.Reject("file.path", fmt.Sprintf("is %d bytes long; below the destination's prefix the limit is %d", len(c.Path), s.MaxPath))
	}
	if c := r.Chunk; c != nil && c.ReplyTo != "" && !s.mayReplyTo(c.ReplyTo) {
		r = r.Reject("file.reply-to", fmt.Sprintf("%q does not begin with %q", c.ReplyTo, s.EventsTopic+"."))
	}
	switch {
	case s.leavesOut(r):
		s.skip(p, r)
	case r.Refusal != nil && (r.Refusal.Untrusted || r.Refusal.Retryable && p.retrying != nil):
		s.addUntrusted(s.hold(p, r))
	case r.Fault != nil:
		s.deadLetters.add(s.hold(p, r))
	case r.Heartbeat != nil:
		s.noteHeartbeat(s.hold(p, r))
	case r.Chunk == nil:
	case r.Chunk.Asks():
		s.ask(s.hold(p, r))
	case r.Chunk.Cancel != "":
		s.failGeneration(s.hold(p, r), r.Chunk.Cancel, true)
	case r.Chunk.Base != nil:
		s.addReference(s.hold(p, r))
	default:
		s.addChunk(s.hold(p, r), nil)
	}
}

func (s *Stager) mayReplyTo(topic string) bool { return strings.HasPrefix(topic, s.EventsTopic+".") }

// Observe takes in the bounds of the pipeline's partitions, and why any are missing.
func (s *Stager) Observe(bounds []Bounds, err error) {
	s.now = s.Now()
	s.SetProblem(&s.kafkaProblem, "Kafka", err)
	if err == nil {
		s.allPartitions = len(bounds)
	}
	for _, p := range s.partitions {
		p.endKnown = false
	}
	for _, b := range bounds {
		p := s.assigned(b.Partition)
		if p == nil {
			continue
		}
		p.logStart, p.endKnown = b.Start, true
		// Records that Kafka has deleted by now may still be on their way here. So it
		// takes two observations in a row, with capacity in between, to declare a gap.
		switch {
		case b.Start <= p.next || !s.HasCapacity() || !p.pausedSince.IsZero():
			p.behindAt = -1
		case p.behindAt == p.next:
			s.skipTo(p, b.Start)
		default:
			p.behindAt = p.next
		}
		s.setEnd(p, b.End)
	}
}

func (s *Stager) setEnd(p *partition, end int64) {
	if p.end = end; p.unread() == 0 {
		p.atEnd = s.now
	}
}

// failGeneration permanently fails the generation of a record.
func (s *Stager) failGeneration(r *pending, why string, cancelled bool) {
	s.releaseAfter(r, &wire.Op{Kind: &wire.Op_GiveUp{GiveUp: &wire.GiveUp{
		Key: wire.NewKey(r.Chunk.Generation), Reason: chunk.Shorten(why, 512), Cancelled: cancelled, ReplyTo: r.Chunk.ReplyTo,
		Resend: r.Chunk.Resend,
	}}})
}

// releaseAfter releases a record once the ledger has applied op.
func (s *Stager) releaseAfter(r *pending, op *wire.Op) {
	s.start(func() func() {
		_, err := s.Submit(s.Ctx, op)
		return func() {
			if err == nil {
				s.release(r)
			}
		}
	})
}
