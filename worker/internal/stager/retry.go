package stager

import (
	"math"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// maxRetryGap is how many other records a retry reads past before it seeks instead.
const maxRetryGap = 64

// retry reads a partition's dead letters again, as an operator has asked. They go the way of
// any other record, but under a partition of their own, for which nothing is committed.
type retry struct {
	partition
	serial uint64
	unread wire.Ranges
	// The ledger has yet to hear of these.
	refused, retryable, gone wire.Ranges
	reported                 int64 // the offset below which it has heard of all

	reads, reports job.Periodic
	problem        job.Problem
}

// QueueRetries takes in the offsets that the ledger has queued for this worker's partitions.
func (s *Stager) QueueRetries(queued []*wire.Retry_Partition) {
	for _, q := range queued {
		p := s.assigned(record.Partition{Topic: q.Topic, Number: q.Number})
		if p == nil || p.retry != nil && p.retry.serial >= q.Serial {
			continue
		}
		r := &retry{serial: q.Serial, unread: q.Offsets, reported: q.Offsets[0]}
		r.partition = partition{Assignment: p.Assignment, next: q.Offsets[0], end: r.unread.End(), committed: math.MaxInt64}
		r.retrying = r
		p.retry = r
		s.Log.Info("retrying dead letters", "topic", q.Topic, "partition", q.Number, "records", r.unread.Count())
	}
}

func (s *Stager) stepRetries() {
	reading := slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.retry != nil && p.retry.reads.Running })
	for _, p := range s.partitions {
		r := p.retry
		if r == nil {
			continue
		}
		if !reading && len(r.unread) > 0 && s.HasCapacity() && r.reads.Due(s.now, backoffAfter(r.problem)) {
			reading = true // one at a time, since each has a fetch buffer
			s.readAgain(r)
		}
		if done := r.committable(); done > r.reported && r.reports.Due(s.now, commitInterval) {
			s.reportRetry(r, done)
		}
	}
}

func (s *Stager) readAgain(r *retry) {
	runs := 1
	for 2*runs < len(r.unread) && r.unread[2*runs]-r.unread[2*runs-1] <= maxRetryGap {
		runs++
	}
	wanted, piece := r.unread.Head(runs), min(maxPiece, s.Budget/8)
	origin := &wire.Origin{Topic: r.Topic, Partition: r.Number, First: wanted[0], Last: wanted.End() - 1}
	s.memory.records += piece // so that fetches do not take its room meanwhile
	r.reads.Run(s, func() func() {
		var found []record.Record
		var cost int64
		next := wanted.End()
		err := s.Kafka.Reread(s.Ctx, origin, func(read record.Record) bool {
			if wanted.Has(read.Offset) {
				found, cost = append(found, read), cost+read.Cost()
			}
			if cost >= piece {
				next = read.Offset + 1
			}
			return cost < piece
		})
		return func() {
			s.memory.records -= piece
			if s.SetProblem(&r.problem, "the retry of dead letters", err); err == nil && !r.revoked && !s.draining {
				s.acceptAgain(r, found, next)
			}
		}
	})
}

// acceptAgain takes in all that Kafka still has of the unread records below next.
func (s *Stager) acceptAgain(r *retry, found []record.Record, next int64) {
	missing := r.unread.Intersect(wire.Ranges{0, next})
	for _, read := range found {
		missing = missing.Without(read.Offset, read.Offset+1)
		s.accept(&r.partition, read)
	}
	r.gone, r.unread, r.next = r.gone.Union(missing), r.unread.Without(0, next), next
	s.memory.received = true
}

func (r *retry) refuse(read record.Record) {
	r.refused = r.refused.With(read.Offset, read.Offset+1)
	if read.Refusal != nil && read.Refusal.Retryable {
		r.retryable = r.retryable.With(read.Offset, read.Offset+1)
	}
}

func (s *Stager) reportRetry(r *retry, done int64) {
	below := wire.Ranges{0, done}
	op := &wire.Retried{
		Partition: r.wire(), Serial: r.serial, End: done,
		Refused: r.refused.Intersect(below), Retryable: r.retryable.Intersect(below), Gone: r.gone.Intersect(below),
	}
	r.reported, r.refused, r.retryable, r.gone = done, r.refused.Minus(below), r.retryable.Minus(below), r.gone.Minus(below)
	r.reports.Run(s, func() func() {
		_, _ = s.Submit(s.Ctx, &wire.Op{Kind: &wire.Op_Retried{Retried: op}}) // fails only as the session ends
		return func() {}
	})
}

func (s *Stager) retryProblem() job.Problem {
	for _, p := range s.partitions {
		if p.retry != nil && p.retry.problem != "" {
			return p.retry.problem
		}
	}
	return ""
}
