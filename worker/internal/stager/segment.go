package stager

import (
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

const (
	segmentSize  = 16 << 20
	segmentFiles = 128 // each adds its description to the log entry
	// segmentInterval is the least time between segments that are not full.
	segmentInterval = 500 * time.Millisecond
)

// segmentQueue is the chunks, of any files, that are ready to be flushed in a segment.
type segmentQueue struct {
	chunks    []*pending
	flushed   time.Time
	notBefore time.Time // the end of the backoff that follows a failed write
	problem   job.Problem
	// logged is when the log last named each file that waits in Kafka.
	logged map[chunk.Generation]time.Time
}

// spill gives up on making a part or a whole file of a stripe.
func (s *Stager) spill(st stripe) {
	for _, r := range st.take() {
		st.file.spilled = st.file.spilled.With(r.Chunk.Index, r.Chunk.Index+1)
		s.segments.chunks = append(s.segments.chunks, r)
	}
}

// next returns the n chunks for the next segment, and whether they fill it: that is,
// whether one more like the last would not fit. So a usual stripe fills one.
func (q *segmentQueue) next() (files []*segmentShare, n int, full bool) {
	var size int64
	for _, r := range q.chunks {
		i := slices.IndexFunc(files, func(share *segmentShare) bool { return share.file == r.file })
		if full || n == record.MaxBundle || i < 0 && len(files) == segmentFiles {
			return files, n, true
		}
		if i < 0 {
			i, files = len(files), append(files, &segmentShare{file: r.file})
		}
		files[i].pending = append(files[i].pending, r)
		size += int64(len(r.Chunk.Value))
		n, full = n+1, size+int64(len(r.Chunk.Value)) > segmentSize
	}
	return files, n, full
}

func (s *Stager) flushSegments() {
	q := &s.segments
	if !s.Busy() {
		s.SetProblem(&q.problem, "staging", nil)
	}
	for len(q.chunks) > 0 && s.jobs < s.Jobs && !s.now.Before(q.notBefore) {
		files, n, full := q.next()
		mayGrow := !full && (s.HasCapacity() || s.jobs > 0) && s.now.Sub(q.flushed) < segmentInterval
		if mayGrow || !s.mayWrite(q.chunks[:n]) {
			return
		}
		q.chunks, q.flushed = slices.Delete(q.chunks, 0, n), s.now
		s.stageSegment(files)
	}
}

func (s *Stager) stageSegment(shares []*segmentShare) {
	for _, share := range shares {
		share.prepare()
	}
	s.start(func() func() {
		size, err := s.storeShares(shares)
		return func() {
			s.staged.Segments += size
			if s.SetProblem(&s.segments.problem, "staging", err); err != nil {
				s.segments.notBefore = s.now.Add(job.MaxBackoff)
			}
			for _, share := range shares {
				if share.obstacle != nil {
					s.logLeftInKafka(share.file.Generation, share.obstacle)
				}
				s.applyView(share.file, share.pending, share.view)
			}
		}
	})
}
