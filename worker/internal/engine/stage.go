package engine

import (
	"slices"
	"strings"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	// maxChunks bounds the chunks of one op, and with that its log entry.
	maxChunks = 4096
	// A partial stripe is spilled after this many lingers, even if it still grows.
	maxLingers = 6
)

// stage sends held chunks on their way to the store.
func (e *Engine) stage() {
	if e.now.Sub(e.scanned) >= Tick {
		e.scanned = e.now
		e.order = slices.DeleteFunc(e.order, func(f *file) bool { return f.gone })
		for _, f := range e.order {
			e.enqueue(f)
		}
		e.excuseOne()
	}
	for len(e.queue) > 0 && e.carrying < maxJobs {
		f := e.queue[0]
		e.queue[0], e.queue = nil, e.queue[1:]
		f.queued = false
		e.plan(f)
	}
	e.compact()
	e.focus()
	e.relieve()
	e.flush()
}

// plan picks the way for a file's waiting chunks.
func (e *Engine) plan(f *file) {
	verdict := f.view.GetVerdict()
	f.general = f.general || e.problems.directory != "" // so that another worker can merge it
	switch {
	case f.asking:
	case f.held == 0:
		f.gone = true
		delete(e.files, f.fileKey)
	case len(f.waiting) == 0:
	case verdict == wire.View_VERDICT_REJECTED:
		header, why, _ := strings.Cut(f.view.Reason, ": ")
		for _, h := range f.takeAll() {
			h.Record = h.refused(header, why)
			e.letters = append(e.letters, h)
		}
	case f.view == nil && !f.whole():
		e.report(f, nil)
	case f.view == nil && e.policy.ahead:
		// If its last chunk came in a later report, that would look like a resend, and repeat the event.
		e.report(f, f.takeAll())
	case verdict != wire.View_VERDICT_ENDED && f.whole():
		if e.cleared(f.waiting) {
			e.mergeWhole(f)
		}
	case verdict != wire.View_VERDICT_LIVE:
		e.report(f, f.takeUpTo(maxChunks, func(*held) bool { return true }))
	default:
		staged := wire.Ranges(f.view.Staged)
		if duplicates := f.takeUpTo(maxChunks, func(h *held) bool { return staged.Has(h.Chunk.Index) }); len(duplicates) > 0 {
			e.report(f, duplicates)
			return
		}
		for _, s := range f.stripes() {
			e.planStripe(s)
		}
	}
}

func (f *file) takeUpTo(n int, match func(*held) bool) []*held {
	return f.take(func(h *held) bool {
		if n == 0 || !match(h) {
			return false
		}
		n--
		return true
	})
}

// whole reports whether f is a file of one stripe or less that is all here.
func (f *file) whole() bool {
	d, stripe := f.desc, f.view.GetStripe()
	if stripe == 0 {
		stripe = d.LegalStripe()
	}
	return !f.general && d.End != nil && d.End.Chunks <= maxChunks && d.GetSize() <= stripe*d.ChunkSize &&
		exactly(f.waiting, 0, d.End.Chunks)
}

func (e *Engine) planStripe(s stripe) {
	f := s.file
	switch {
	case !e.promising(s):
		e.spill(s)
	case !exactly(s.chunks, s.first, s.end):
		if e.overdue(s) {
			e.spill(s)
		}
	case e.Directory != nil: // it takes no parts, but a stripe in one piece is cheap to read back
		e.spill(s)
	case !e.cleared(s.chunks):
	case f.view.Upload != "":
		e.stagePart(s)
	case !f.asking:
		e.ask(f, nil, func(desc *wire.File) (*wire.View, error) { return e.openUpload(e.ctx, desc) })
	}
}

// promising reports whether s can still become a part, or a whole file.
func (e *Engine) promising(s stripe) bool {
	f, d := s.file, s.file.desc
	size := d.Span(s.first, s.end)
	if d.Size != nil {
		size = min(size, *d.Size-s.first*d.ChunkSize)
	}
	return !f.general && !e.now.Before(f.noUploadUntil) && !f.view.SegmentsOnly && s.number < chunk.MaxStripes &&
		size > 0 && size <= e.Hold/2 && size/d.ChunkSize < maxChunks &&
		!f.spilled.Touches(s.first, s.end) && !wire.Ranges(f.view.Staged).Touches(s.first, s.end)
}

// overdue reports whether a partial stripe has waited long enough. While its
// partition has unread records, the rest may well be among them.
func (e *Engine) overdue(s stripe) bool {
	oldest, newest := s.ages()
	return e.now.Sub(oldest.arrived) >= maxLingers*e.Linger ||
		e.now.Sub(newest.arrived) >= e.Linger && newest.partition.lag() == 0
}

func (s stripe) ages() (oldest, newest *held) {
	byArrival := func(a, b *held) int { return a.arrived.Compare(b.arrived) }
	return slices.MinFunc(s.chunks, byArrival), slices.MaxFunc(s.chunks, byArrival)
}

// carry runs a job that counts against maxJobs.
func (e *Engine) carry(job func() (then func())) {
	e.carrying++
	e.Scheduler.Go(func() func() {
		then := job()
		return func() {
			e.carrying--
			then()
		}
	})
}

// ask has nothing more done with f until job has brought the ledger's view.
func (e *Engine) ask(f *file, chunks []*held, job func(*wire.File) (*wire.View, error)) {
	f.asking = true
	desc := f.desc
	e.carry(func() func() {
		view, err := job(desc)
		return func() {
			f.asking = false
			if err != nil {
				e.Log.Debug("staging through segments for a while", "path", f.Path, "error", err)
				f.noUploadUntil = e.now.Add(e.Linger)
			}
			e.conclude(f, chunks, view)
		}
	})
}

// report announces f, and has the ledger check chunks that need no storing.
func (e *Engine) report(f *file, chunks []*held) {
	op := &wire.Op{Kind: &wire.Op_Report{Report: new(bundle).report(f, chunks)}}
	e.ask(f, chunks, func(*wire.File) (*wire.View, error) { return e.viewAfter(e.ctx, op), nil })
}

// conclude settles chunks if the ledger has them, and otherwise has them wait again.
func (e *Engine) conclude(f *file, chunks []*held, view *wire.View) {
	if view != nil {
		f.view = view
	}
	if view.GetSettled() {
		e.settle(chunks...)
	} else {
		for _, h := range chunks {
			h.reported = h.reported || view.GetVerdict() == wire.View_VERDICT_LIVE
		}
		e.putBack(chunks...)
	}
	e.enqueue(f)
}

// stagePart uploads a stripe as a part of the generation's upload.
func (e *Engine) stagePart(s stripe) {
	f, chunks, b := s.file, s.take(), &bundle{}
	part := &wire.Part{Report: b.report(f, chunks), Upload: f.view.Upload, Number: int32(s.number + 1)}
	part.Crc = b.sum.CRC
	upload := storage.Upload{Path: f.Path, ID: part.Upload}
	e.carry(func() func() {
		var view *wire.View
		err := e.retry(e.ctx, func() (err error) {
			part.Etag, err = e.Destination.PutPart(e.ctx, upload, part.Number, b.content())
			return err
		})
		if err == nil {
			view = e.viewAfter(e.ctx, &wire.Op{Kind: &wire.Op_Part{Part: part}})
		} else if storage.KindOf(err) == storage.NoUpload {
			view = e.viewAfter(e.ctx, &wire.Op{Kind: &wire.Op_UploadGone{UploadGone: &wire.Upload{Key: part.Report.File.Key, Id: upload.ID}}})
		}
		return func() {
			if view.GetSettled() {
				e.staged.Parts += b.sum.Size
			} else {
				e.Log.Debug("a stripe goes through segments instead", "path", f.Path, "part", part.Number, "error", err)
				f.spilled = f.spilled.With(s.first, s.end)
			}
			e.conclude(f, chunks, view)
		}
	})
}

// mergeWhole publishes a file straight from memory. If the path is busy or the
// write fails, the chunks go the general way.
func (e *Engine) mergeWhole(f *file) {
	chunks, b := f.takeAll(), &bundle{}
	e.requests++
	op := &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: b.report(f, chunks), Request: e.requests}}}
	done := func(view *wire.View) {
		if view.GetSettled() {
			e.staged.Whole += b.sum.Size
		}
		f.asking, f.general = false, true
		e.conclude(f, chunks, view)
	}
	f.asking = true
	e.carry(func() func() {
		result, err := e.submit(e.ctx, op)
		return func() {
			switch {
			case err != nil:
			case len(result.Tasks) == 0:
				done(result.Views[0])
			default:
				f.view = result.Views[0]
				e.carrying++
				e.perform(result.Tasks[0], b, func(view *wire.View) {
					e.carrying--
					done(view)
				})
			}
		}
	})
}
