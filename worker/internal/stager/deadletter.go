package stager

import (
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// maxDeadLetterJobs is apart from Config.Jobs, so that a dead-letter topic that cannot be
// written holds up no file.
const maxDeadLetterJobs = 64

// deadLetterQueue is the records that wait to be produced to the dead-letter topic (DLQ).
type deadLetterQueue struct {
	records []*pending
	jobs    int
	problem job.Problem
}

func (q *deadLetterQueue) add(r *pending) { q.records = append(q.records, r) }

func (s *Stager) produceDeadLetters() {
	q := &s.deadLetters
	if len(q.records) == 0 && q.jobs == 0 {
		s.SetProblem(&q.problem, "dead letters", nil) // the partition of the one that failed may have been revoked
	}
	for len(q.records) > 0 && q.jobs < maxDeadLetterJobs {
		r := q.records[0]
		q.records[0], q.records = nil, q.records[1:]
		if r.partition.revoked {
			s.release(r)
			continue
		}
		if retry := r.partition.retrying; retry != nil {
			retry.refuse(r.Record)
		}
		q.jobs++
		from, letter := r.partition.Assignment, newDeadLetter(r)
		s.Go(func() func() {
			err := s.deadLetter(from, letter, r.Record)
			return func() {
				q.jobs--
				if s.SetProblem(&q.problem, "dead letters", err); err == nil {
					s.release(r)
				} else {
					q.add(r)
				}
			}
		})
	}
}

func newDeadLetter(r *pending) DeadLetter {
	return DeadLetter{
		Partition: r.partition.Partition, Offset: r.Offset, Reason: job.Reason(r.Fault), Headers: r.Headers,
		Retryable: r.Refusal != nil && r.Refusal.Retryable, Retried: r.partition.retrying != nil,
	}
}

// deadLetter produces a dead letter and then tells the ledger, which fails its generation.
func (s *Stager) deadLetter(from Assignment, letter DeadLetter, r record.Record) error {
	if err := s.Kafka.DeadLetter(s.Ctx, letter); err != nil {
		_ = s.Sleep(s.Ctx, job.MaxBackoff) // paces the next attempt
		return err
	}
	s.Log.Warn("dead letter", "topic", letter.Topic, "partition", letter.Number, "offset", letter.Offset, "reason", letter.Reason)
	op := &wire.DeadLetter{Partition: from.wire(), Offset: r.Offset, Reason: letter.Reason, Retryable: letter.Retryable}
	if g := r.Fault.Generation; g != nil {
		named, _ := chunk.Identify(r.Headers)
		op.Key, op.Resend = wire.NewKey(*g), named.Resend
	}
	if topic := r.ReplyTo(); s.mayReplyTo(topic) {
		op.ReplyTo = topic
	}
	if r.Fault.Index >= 0 {
		op.Index = &r.Fault.Index
	}
	_, err := s.Submit(s.Ctx, &wire.Op{Kind: &wire.Op_DeadLetter{DeadLetter: op}})
	return err
}
