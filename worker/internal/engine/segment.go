package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
)

const (
	segmentSize  = 16 << 20
	segmentFiles = 128 // each adds its description to the log entry
	// segmentInterval is the least time between segments that are not full.
	segmentInterval = 500 * time.Millisecond
)

// ripe is the chunks that wait for a place in a segment.
type ripe struct {
	chunks  []*held
	flushed time.Time
	// notBefore holds segments back after the store has failed one.
	notBefore time.Time
}

func (e *Engine) spill(s stripe) {
	for _, h := range s.take() {
		s.file.spilled = s.file.spilled.With(h.Chunk.Index, h.Chunk.Index+1)
		e.ripe.chunks = append(e.ripe.chunks, h)
	}
}

// share is the chunks of one file in a segment.
type share struct {
	file   *file
	chunks []*held
}

// next returns the chunks for the next segment, and whether they fill it: that
// is, whether one more like the last would not fit. So a usual stripe fills one.
func (r *ripe) next() (shares []share, n int, full bool) {
	var size int64
	for _, h := range r.chunks {
		i := slices.IndexFunc(shares, func(s share) bool { return s.file == h.file })
		if full || n == maxChunks || i < 0 && len(shares) == segmentFiles {
			return shares, n, true
		}
		if i < 0 {
			i, shares = len(shares), append(shares, share{file: h.file})
		}
		shares[i].chunks = append(shares[i].chunks, h)
		size += int64(len(h.Chunk.Value))
		n, full = n+1, size+int64(len(h.Chunk.Value)) > segmentSize
	}
	return shares, n, full
}

func (e *Engine) flush() {
	r := &e.ripe
	if len(r.chunks) == 0 && e.carrying == 0 {
		e.note(&e.problems.staging, "staging", nil)
	}
	for len(r.chunks) > 0 && e.carrying < maxJobs && !e.now.Before(r.notBefore) {
		shares, n, full := r.next()
		if !full && (e.Hungry() || e.carrying > 0) && e.now.Sub(r.flushed) < segmentInterval || !e.cleared(r.chunks[:n]) {
			return
		}
		r.chunks, r.flushed = slices.Delete(r.chunks, 0, n), e.now
		e.stageSegment(shares)
	}
}

func (e *Engine) stageSegment(shares []share) {
	b := &bundle{}
	var reports []*wire.Report
	for _, s := range shares {
		slices.SortStableFunc(s.chunks, func(a, b *held) int { return cmp.Compare(a.Chunk.Index, b.Chunk.Index) })
		reports = append(reports, b.report(s.file, s.chunks))
	}
	e.carry(func() func() {
		views, err := e.storeSegment(e.ctx, b, reports)
		return func() {
			e.note(&e.problems.staging, "staging", err)
			if err != nil {
				e.ripe.notBefore = e.now.Add(maxDelay)
				for _, s := range shares {
					e.conclude(s.file, s.chunks, nil)
				}
				return
			}
			e.staged.Segments += b.sum.Size
			for i, s := range shares {
				e.conclude(s.file, s.chunks, views[i])
			}
		}
	})
}

// storeSegment writes a segment and reports it. If that fails after the write,
// the sweep removes the segment.
func (j *jobs) storeSegment(ctx context.Context, b *bundle, reports []*wire.Report) ([]*wire.View, error) {
	name := j.terms.Load().SegmentName(j.Worker, j.segments.Add(1))
	if err := j.retry(ctx, func() error { return j.Staging.Put(ctx, name, b.content()) }); err != nil {
		return nil, err
	}
	result, err := j.submit(ctx, &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: name, Reports: reports}}})
	return result.GetViews(), err
}
