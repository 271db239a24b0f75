package stager

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// A partial stripe is spilled after this many lingers, even if it still grows.
const maxLingers = 6

// planFiles plans the files that have news, and now and then all of them.
func (s *Stager) planFiles() {
	t := &s.files
	if s.now.Sub(t.scanned) >= job.Tick {
		t.scanned = s.now
		t.byAge = slices.DeleteFunc(t.byAge, func(f *file) bool { return f.forgotten })
		for _, f := range t.byAge {
			t.enqueue(f)
		}
		s.exemptLongestPaused()
	}
	for len(t.queue) > 0 && s.jobs < s.Jobs {
		f := t.queue[0]
		t.queue[0], t.queue = nil, t.queue[1:]
		f.queued = false
		s.plan(f)
	}
}

// plan decides what to do with a file's waiting chunks.
func (s *Stager) plan(f *file) {
	verdict := f.view.GetVerdict()
	f.segmentsOnly = f.segmentsOnly || s.DestDown
	switch {
	case f.awaitingView: // the answer queues it again
	case f.pendingCount == 0:
		f.forgotten = true
		delete(s.files.byKey, f.fileKey)
	case len(f.waiting) == 0: // jobs have all its chunks
	case verdict == wire.View_VERDICT_REJECTED:
		for _, r := range f.take(anyChunk) {
			r.Record = r.Reject(f.view.Rejection.Header, f.view.Rejection.Reason)
			s.deadLetters.add(r)
		}
	case f.view == nil && !f.whole():
		s.report(f, nil) // announces the generation, and brings its stripe length
	case f.view == nil && s.commitsBeforeWriting():
		// If its last chunk came in a later report, that would look like a resend, and repeat the event.
		s.report(f, f.take(anyChunk))
	case verdict != wire.View_VERDICT_ENDED && f.whole(): // the way of a small file
		if s.mayWrite(f.waiting) {
			s.mergeWhole(f)
		}
	case verdict != wire.View_VERDICT_LIVE: // it has ended, has failed or is shelved, so its chunks need no storing
		s.report(f, f.takeUnneeded())
	default: // the way of a large file
		staged := wire.Ranges(f.view.Staged)
		if duplicates := f.takeBundle(func(r *pending) bool { return staged.Has(r.Chunk.Index) }); len(duplicates) > 0 {
			s.report(f, duplicates)
			return
		}
		for _, stripe := range f.stripes() {
			s.planStripe(stripe)
		}
	}
}

func (s *Stager) planStripe(st stripe) {
	f := st.file
	switch {
	case !s.canComplete(st):
		s.spill(st)
	case !st.complete():
		if s.overdue(st) {
			s.spill(st)
		}
	case !s.Dest.TakesParts(): // the wait was still worth it: a stripe in one piece is cheap to read back
		s.spill(st)
	case f.view.OlderGoesFirst && s.Dest.DropsParts():
		s.spill(st)
	case !s.mayWrite(st.chunks): // it is planned again after the commit
	case f.view.Upload != "":
		s.stagePart(st)
	case !f.awaitingView:
		length := f.view.Stripe
		s.requestView(f, nil, func(desc *wire.File) (*wire.View, error) { return s.OpenUpload(s.Ctx, desc, length) })
	}
}

// canComplete reports whether a stripe can still become a part, or a whole file.
func (s *Stager) canComplete(st stripe) bool {
	f, d := st.file, st.file.desc
	size := d.Span(st.first, st.end)
	if d.Size != nil {
		size = min(size, *d.Size-st.first*d.ChunkSize)
	}
	return !f.segmentsOnly && !s.now.Before(f.retryUploadAt) && !f.view.SegmentsOnly && st.number < chunk.MaxStripes &&
		size > 0 && size <= s.Budget/2 && size/d.ChunkSize < record.MaxBundle &&
		!f.spilled.Touches(st.first, st.end) && !wire.Ranges(f.view.Staged).Touches(st.first, st.end)
}

// overdue reports whether a partial stripe has waited long enough. While its
// partition has unread records or references, the rest may well be among them.
func (s *Stager) overdue(st stripe) bool {
	oldest, newest := st.oldestAndNewest()
	return s.now.Sub(oldest.arrived) >= maxLingers*s.Linger ||
		s.now.Sub(newest.arrived) >= s.Linger && newest.partition.unread() == 0 && newest.partition.references == 0
}

// report announces f, and has the ledger check chunks that need no storing.
func (s *Stager) report(f *file, chunks []*pending) {
	op := &wire.Op{Kind: &wire.Op_Report{Report: addToBundle(&record.Bundle{}, f, chunks)}}
	s.requestView(f, chunks, func(*wire.File) (*wire.View, error) { return s.ViewAfter(s.Ctx, op), nil })
}

// requestView holds f back until request has brought the ledger's view of it.
func (s *Stager) requestView(f *file, chunks []*pending, request func(*wire.File) (*wire.View, error)) {
	f.awaitingView = true
	desc := f.desc
	s.start(func() func() {
		view, err := request(desc)
		return func() {
			f.awaitingView = false
			if err != nil {
				s.Log.Debug("staging through segments for a while", "path", f.Path, "error", err)
				f.retryUploadAt = s.now.Add(s.Linger)
			}
			s.applyView(f, chunks, view)
		}
	})
}

// applyView ends a job's work on chunks. It releases them if the ledger has recorded
// them, and otherwise puts them back to be planned again. The view may be nil.
func (s *Stager) applyView(f *file, chunks []*pending, view *wire.View) {
	if view != nil {
		f.view = view
		s.logWait(f.Path, view)
	}
	if view.GetSettled() { // they need not be read from Kafka again
		s.release(chunks...)
	} else {
		for _, r := range chunks {
			r.reported = r.reported || view.GetVerdict() == wire.View_VERDICT_LIVE
		}
		s.putBack(chunks...)
	}
	s.files.enqueue(f)
}

// logWait says that a generation waits for another. A backlog may have thousands of one path, so it does not repeat a path.
func (s *Stager) logWait(path string, view *wire.View) {
	if why := view.GetWaits(); why != "" && path != s.loggedWait {
		s.loggedWait = path
		s.Log.Info("a version of a file waits", "path", path, "reason", why)
	}
}

// stagePart uploads a stripe as a part of the generation's upload, and reports it.
func (s *Stager) stagePart(st stripe) {
	f, chunks, b := st.file, st.take(), &record.Bundle{}
	part := &wire.Part{Report: addToBundle(b, f, chunks), Upload: f.view.Upload, Number: int32(st.number + 1)}
	part.Crc = b.CRC
	upload := storage.Upload{Path: f.Path, ID: part.Upload}
	s.start(func() func() {
		var view *wire.View
		err := s.Retry(s.Ctx, func() (err error) {
			part.Etag, err = s.Dest.PutPart(s.Ctx, upload, part.Number, b.Content())
			return err
		})
		if err == nil {
			view = s.ViewAfter(s.Ctx, &wire.Op{Kind: &wire.Op_Part{Part: part}})
		} else if storage.KindOf(err) == storage.NoUpload {
			view = s.ViewAfter(s.Ctx, &wire.Op{Kind: &wire.Op_UploadGone{UploadGone: &wire.Upload{Key: part.Report.File.Key, Id: upload.ID, Resend: f.resend}}})
		}
		return func() {
			if view.GetSettled() {
				s.staged.Parts += b.Size
			} else {
				s.Log.Debug("a stripe goes through segments instead", "path", f.Path, "part", part.Number, "error", err)
				f.spilled = f.spilled.With(st.first, st.end)
			}
			s.applyView(f, chunks, view)
		}
	})
}

// mergeWhole asks for a lease to publish a file straight from memory. If the path is
// busy or the write fails, the chunks go through segments.
func (s *Stager) mergeWhole(f *file) {
	chunks, b := f.take(anyChunk), &record.Bundle{}
	op := &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: addToBundle(b, f, chunks), Request: s.NextRequest()}}}
	done := func(view *wire.View) {
		if view.GetSettled() {
			s.staged.Whole += b.Size
		}
		f.awaitingView, f.segmentsOnly = false, true // the latter matters only for chunks that are not settled
		s.applyView(f, chunks, view)
	}
	f.awaitingView = true
	s.start(func() func() {
		result, err := s.Submit(s.Ctx, op)
		return func() {
			switch {
			case err != nil: // the session is ending
			case len(result.Tasks) == 0:
				done(result.Views[0])
			default:
				for _, r := range chunks { // whatever the merge ends with, a later report of them asks for no receipt
					r.reported = true
				}
				f.view = result.Views[0]
				s.jobs++                                            // the merge holds the chunks, so it counts as a job of the stager
				s.Merge(result.Tasks[0], b, func(view *wire.View) { // this is tasks.Runner.Merge
					s.jobs--
					done(view)
				})
			}
		}
	})
}
