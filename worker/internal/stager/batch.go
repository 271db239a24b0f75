package stager

import (
	"slices"
	"time"

	"chunkline/worker/internal/job"
)

// batchQueue is records that stay pending until Kafka has been told of them. It is told of
// one batch at a time, in order.
type batchQueue struct {
	records []*pending
	job.Periodic
	problem job.Problem
}

// produceBatch calls produce, in a job, with up to limit records, and releases them if it succeeds.
// Otherwise the worker waits for what is named.
func (s *Stager) produceBatch(q *batchQueue, limit int, what string, produce func(*Stager, []*pending) error) {
	if len(q.records) == 0 || !q.Due(s.now, backoffAfter(q.problem)) {
		return
	}
	batch := slices.Clone(q.records[:min(len(q.records), limit)])
	q.Run(s, func() func() {
		err := produce(s, batch)
		return func() {
			if s.SetProblem(&q.problem, what, err); err == nil {
				s.release(batch...)
				q.records = slices.Delete(q.records, 0, len(batch))
			}
		}
	})
}

// backoffAfter returns the least time between the runs of a job, given the last one's problem.
func backoffAfter(problem job.Problem) time.Duration {
	if problem != "" {
		return job.MaxBackoff
	}
	return 0
}
