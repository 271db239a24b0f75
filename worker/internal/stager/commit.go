package stager

import (
	"math"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// The three guarantees differ only in how far an offset is committed. Exactly-once stops
// at the first pending record. At-most-once goes ahead of it, and at-least-once stays
// behind it, at the first record of any file that is not finished. Exactly-once notes that
// record in the commit's metadata, in case the ledger is lost.

const (
	commitInterval = 500 * time.Millisecond
	// urgentCommitInterval applies while writes wait for a commit.
	urgentCommitInterval = 10 * time.Millisecond
)

type commits struct {
	job.Periodic
	failed bool // the latest did
}

func (s *Stager) commitsBeforeWriting() bool {
	return s.Guarantee == wire.Guarantee_GUARANTEE_AT_MOST_ONCE
}

// mayWrite reports whether chunks may be written to the store. If their offsets must
// be committed first, it asks for that.
func (s *Stager) mayWrite(chunks []*pending) bool {
	may := true
	for _, r := range chunks {
		if p := r.partition; s.commitsBeforeWriting() && r.Offset >= p.committed && !p.revoked && !r.truncated {
			p.writeAfter, may = max(p.writeAfter, r.Offset+1), false
		}
	}
	return may
}

// committable returns how far p may be committed: up to the first pending record, unless
// that is a chunk of an accepted generation whose write waits for this very commit.
func (p *partition) committable() int64 {
	for e := p.pending.Front(); e != nil; e = e.Next() {
		if r := e.Value.(*pending); !r.cannotBeReread() || r.Fault != nil || r.view().Verdict == wire.View_VERDICT_REJECTED {
			return r.Offset
		}
	}
	return p.next
}

func (s *Stager) uncommitted() []Offset {
	var offsets []Offset
	for _, p := range s.partitions {
		if next := p.committable(); next > p.committed || p.recommit || s.draining && p.unfinished < p.committed {
			next = max(next, p.committed)
			offsets = append(offsets, Offset{p.Assignment, next, p.leaderEpoch, next, p.committed, p.began, p.truncations})
		}
	}
	return offsets
}

// NoteWatermarks has an offset committed again if its metadata no longer says where the unfinished files
// begin, or if the ledger waits for it. A late call by a partition's former owner can set the ledger back.
func (s *Stager) NoteWatermarks(watermarks, awaited []*wire.Watermark) {
	for _, p := range s.partitions {
		outdated := s.Guarantee == wire.Guarantee_GUARANTEE_EXACTLY_ONCE && p.unfinished != min(p.committed, watermarkOf(watermarks, p.Partition))
		p.recommit = p.committed >= 0 && (outdated || watermarkOf(awaited, p.Partition) <= p.committed)
	}
}

func watermarkOf(watermarks []*wire.Watermark, p record.Partition) int64 {
	for _, w := range watermarks {
		if w.Topic == p.Topic && w.Partition == p.Number {
			return w.Offset
		}
	}
	return math.MaxInt64
}

// CommittedSince reports whether nothing is left to commit of what was released before
// t. A commit watermark keeps some offsets back, so one commit after t is enough.
func (s *Stager) CommittedSince(t time.Time) bool {
	return !s.commits.Running && (s.commits.Last.After(t) && !s.commits.failed || len(s.uncommitted()) == 0)
}

// commitOffsets commits to Kafka and then tells the ledger. In that order, the
// ledger's offset is never ahead of the group's unless someone moved the group back.
func (s *Stager) commitOffsets() {
	interval := commitInterval
	if slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.writeAfter > max(0, p.committed) }) {
		interval = urgentCommitInterval
	}
	if !s.commits.Due(s.now, interval) {
		return
	}
	offsets := s.uncommitted()
	if len(offsets) == 0 {
		return
	}
	s.commits.Run(s, func() func() {
		var acknowledged []Offset
		offsets, err := s.applyWatermarks(offsets)
		if err == nil && len(offsets) > 0 {
			acknowledged, err = s.Kafka.Commit(s.Ctx, offsets)
		}
		if err != nil {
			s.Log.Debug("offsets were not committed", "error", err)
		}
		if len(acknowledged) > 0 {
			op := &wire.Committed{Offsets: wireOffsets(acknowledged)}
			_, _ = s.Submit(s.Ctx, &wire.Op{Kind: &wire.Op_Committed{Committed: op}}) // fails only as the session ends
		}
		return func() {
			s.commits.failed = err != nil
			if s.commitsBeforeWriting() {
				s.files.scanned = time.Time{} // some chunks may be written now
			}
			for _, o := range acknowledged {
				if p := s.assigned(o.Partition); p != nil && p.Serial == o.Serial && p.truncations == o.truncations {
					p.committed, p.unfinished, p.recommit = min(o.Next, p.next), o.Unfinished, false
				}
			}
		}
	})
}

func wireOffsets(offsets []Offset) (converted []*wire.Committed_Offset) {
	for _, o := range offsets {
		converted = append(converted, &wire.Committed_Offset{Partition: o.wire(), Offset: o.Next, LeaderEpoch: record.WireEpoch(o.LeaderEpoch)})
	}
	return converted
}

// applyWatermarks notes the ledger's commit watermarks in offsets, and under at-least-once lowers
// the offsets to them. It runs in a job, after the records were released, so the ledger has heard of them all.
func (s *Stager) applyWatermarks(offsets []Offset) ([]Offset, error) {
	if s.commitsBeforeWriting() {
		return offsets, nil
	}
	result, err := s.Submit(s.Ctx, &wire.Op{Kind: &wire.Op_Watermarks{Watermarks: &wire.Watermarks{Read: wireOffsets(offsets)}}})
	var due []Offset
	for _, o := range offsets {
		o.Unfinished = min(o.Next, watermarkOf(result.GetWatermarks(), o.Partition))
		if s.Guarantee == wire.Guarantee_GUARANTEE_AT_LEAST_ONCE {
			o.Next = min(o.Next, max(o.Unfinished, o.began))
			if o.Unfinished = o.Next; o.Next <= o.committed {
				continue
			}
		}
		due = append(due, o)
	}
	return due, err
}
