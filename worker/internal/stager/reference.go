package stager

import (
	"errors"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// A recipe or a reference stands for a run of chunks that are made from a base at the destination. The
// stager asks the ledger whether it may use that file, and then resolves the run a piece at a time, as
// memory allows. The chunks go on as if they had come at the record's offset. If the base has not been
// published yet, or the recipe is scattered, the ledger keeps the offset and the stager drops the record.

const (
	maxReferences = 1024 // that wait
	maxPiece      = 16 << 20
	// One generation gets only half of the pieces that are read at a time, so that a slow one holds up no other.
	maxResolving = 8
)

// reference is a pending record that has a Base.
type reference struct {
	*pending
	next      int64 // the first chunk that has not been read
	differs   bool  // that chunk has been read, and the ledger has yet to hear
	busy      bool
	done      bool
	notBefore time.Time
}

type referenceQueue struct {
	list      []*reference
	cost      int64              // of those records
	resolving []chunk.Generation // one for each piece that is being read
	resolved  int64              // the cost of those pieces, and of the pending chunks that earlier ones gave
	problem   job.Problem
}

// full reports whether the records that wait leave no room for more.
func (q *referenceQueue) full(budget int64) bool {
	return len(q.list) >= maxReferences || q.cost >= budget/4
}

func (s *Stager) addReference(r *pending) {
	r.partition.references++
	s.references.cost += r.cost
	s.references.list = append(s.references.list, &reference{pending: r, next: r.Chunk.Index})
}

func (s *Stager) resolveReferences() {
	q := &s.references
	q.list = slices.DeleteFunc(q.list, func(r *reference) bool {
		if r.busy || !r.done && !r.abandoned() {
			return false
		}
		q.cost -= r.cost
		if r.partition.references--; r.Fault != nil {
			s.deadLetters.add(r.pending)
		} else {
			s.release(r.pending)
		}
		return true
	})
	if len(q.list) == 0 {
		s.SetProblem(&q.problem, "the base of a delta", nil)
	}
	for _, r := range q.list {
		switch {
		case r.busy || s.jobs >= s.Jobs || s.draining && !r.cannotBeReread():
		case r.checked == nil || r.differs:
			s.checkReference(r)
		case !s.now.Before(r.notBefore) && s.mayReadPiece(r):
			s.readPiece(r)
		}
	}
}

// mayReadPiece reports whether there is room for a piece of r. Like a batch from Kafka, a piece may be added as long
// as the budget is not used up. A small recipe can stand for terabytes, so pieces leave some of it to other files.
func (s *Stager) mayReadPiece(r *reference) bool {
	q, own := &s.references, 0
	for _, g := range q.resolving {
		if g == r.Chunk.Generation {
			own++
		}
	}
	if s.jobs == 0 { // nothing else may ever make room
		return s.draining || s.Memory() < s.Budget || s.Memory() == q.cost
	}
	return len(q.resolving) < maxResolving && own < maxResolving/2 && s.Memory() < s.Budget && q.resolved < s.Budget*3/4
}

// checkReference asks the ledger whether r may be used, or tells it that the base differs.
func (s *Stager) checkReference(r *reference) {
	c := r.Chunk
	offset, size := c.Span(c.Index, c.Chunks())
	op := &wire.Reference{
		Report: &wire.Report{File: r.File(), Replay: r.Offset < r.partition.replayUntil},
		Base:   wire.NewKey(*c.Base), First: r.next, End: offset + size, Differs: r.differs, Proven: job.Proven(c), Recipe: c.IsRecipe(),
		Origin: &wire.Origin{Topic: r.partition.Topic, Partition: r.partition.Number, First: r.Offset, Last: r.Offset, LeaderEpoch: record.WireEpoch(r.LeaderEpoch)},
	}
	r.busy = true
	s.start(func() func() {
		op.Scattered = job.Scattered(c)
		view := s.ViewAfter(s.Ctx, &wire.Op{Kind: &wire.Op_Reference{Reference: op}})
		return func() {
			r.busy = false
			s.logWait(c.Path, view)
			switch view.GetVerdict() {
			case wire.View_VERDICT_REJECTED:
				r.Record, r.checked, r.done = r.Reject(view.Rejection.Header, view.Rejection.Reason), nil, true
			case wire.View_VERDICT_ENDED:
				r.done = true
			case wire.View_VERDICT_LIVE, wire.View_VERDICT_FAILED:
				if r.differs {
					r.next++ // it is staged already
				}
				r.checked, r.differs = view, false
				r.skipStaged()
			}
		}
	})
}

func (r *reference) end() int64 { return r.Chunk.Index + r.Chunk.Chunks() }

func (r *reference) skipStaged() {
	for r.next < r.end() && wire.Ranges(r.checked.Staged).Has(r.next) {
		r.next++
	}
	r.done = r.next == r.end()
}

func (s *Stager) readPiece(r *reference) {
	c, first := r.Chunk, r.next
	count := min(r.end()-first, max(1, min(maxPiece, s.Budget/8)/c.ChunkSize))
	_, reserved := c.Span(first, count)
	q := &s.references
	r.busy, q.resolving, q.resolved = true, append(q.resolving, c.Generation), q.resolved+reserved
	s.memory.records += reserved
	s.start(func() func() {
		chunks, err := s.Resolve(s.Ctx, c, first, count)
		return func() {
			at := slices.Index(q.resolving, c.Generation)
			r.busy, q.resolving, q.resolved = false, slices.Delete(q.resolving, at, at+1), q.resolved-reserved
			s.memory.records -= reserved
			for i := range chunks {
				s.addChunk(s.holdResolved(r.pending, &chunks[i]), r.checked)
			}
			r.next += int64(len(chunks))
			if r.differs = errors.Is(err, job.ErrBaseDiffers); r.differs {
				return
			}
			if s.SetProblem(&s.references.problem, "the base of a delta", err); err != nil {
				r.notBefore = s.now.Add(job.MaxBackoff)
			}
			r.skipStaged()
		}
	})
}

// holdResolved makes a chunk pending, in the place of the reference that stands for it.
func (s *Stager) holdResolved(reference *pending, c *chunk.Record) *pending {
	r := reference.With(c)
	held := &pending{Record: r, partition: reference.partition, element: reference.element, cost: r.Cost(), arrived: s.now, truncated: reference.truncated, resolved: true}
	if !held.truncated { // otherwise neither is in the list
		held.element = held.partition.pending.InsertBefore(held, reference.element)
	}
	s.memory.records += held.cost
	s.references.resolved += held.cost
	return held
}
