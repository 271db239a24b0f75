package watcher

import (
	"context"
	"errors"
	"slices"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/tree"
)

// askAfter is how long a receipt may stay out before it is asked for. It is
// long because asking costs a chunk for each file, and mostly the workers are
// just behind.
const askAfter = 24 * time.Hour

// Receipts says what a watcher does about the pipelines' answers.
type Receipts struct {
	Groups  receipt.Groups
	Resends int           // of one version of a file
	Take    tree.Disposal // nil keeps published files

	// Tell is called with nil once a file is published, or with why it was not.
	Tell func(tree.File, journal.Entry, error)
}

// Hear passes on events, which may be about anyone's files.
func (w *Watcher) Hear(ctx context.Context, events []event.Event) { post(ctx, w.events, events) }

// AskAgain says that events may have been missed.
func (w *Watcher) AskAgain(ctx context.Context) { post(ctx, w.missed, struct{}{}) }

func (w *Watcher) reviewAll() {
	w.nextScan = time.Now()
	for _, t := range w.files {
		t.unheard = t.busy
		if !t.review.IsZero() {
			t.review = w.nextScan
		}
	}
}

// consult decides by the journal what a file at rest needs. Handing out one that
// was sent asks for its receipt.
func (w *Watcher) consult(ctx context.Context, t *tracked, f tree.File) error {
	e, err := w.cfg.Journal.Get(ctx, f.Path)
	if err != nil {
		return err
	}
	now, review := time.Now(), t.review
	covered := e.Covers(f.Stamp, now)
	w.dequeue(t)
	t.review, t.writer = time.Time{}, covered && e.Writer && f.HasWriter()
	switch r := w.cfg.Receipts; {
	case !covered && !e.MayCover(f.Stamp, now):
		w.enqueue(t)
	case !covered, e.Writer && !t.writer:
		t.review = review
		w.verify(t, f, e)
	case r == nil:
	case r.Groups.Satisfied(e.Published):
		w.dispose(t, f, e)
	case e.Superseded:
	case now.Before(review):
		t.review = review
	default:
		w.enqueue(t)
	}
	return nil
}

// hear journals a batch of answers in one write, and only then acts on them.
func (w *Watcher) hear(ctx context.Context, events []event.Event) error {
	var ours []event.Event
	var paths []string
	for _, e := range events {
		f, ok := w.fileAt(e.Data.Path)
		if !ok {
			continue
		}
		entry, err := w.cfg.Journal.Get(ctx, f.Path)
		switch t := w.files[f.Name]; {
		case err != nil:
			return err
		case !w.cfg.Receipts.Groups.Counts(&e, entry.Generation()):
		case t != nil && t.busy:
			// Until the outcome comes, the journal's entry is the session's to write.
			if !slices.ContainsFunc(t.early, func(other event.Event) bool { return other.ID == e.ID }) {
				t.early = append(t.early, e)
			}
		default:
			ours, paths = append(ours, e), append(paths, f.Path)
		}
	}
	if len(ours) == 0 {
		return nil
	}
	before, after := make([]journal.Entry, len(ours)), make([]journal.Entry, len(ours))
	err := w.cfg.Journal.Update(ctx, paths, func(i int, old journal.Entry) journal.Entry {
		before[i], after[i] = old, w.cfg.Receipts.answered(old, &ours[i])
		return after[i]
	})
	for i := 0; err == nil && i < len(ours); i++ {
		err = w.act(ctx, &ours[i], before[i], after[i])
	}
	return err
}

// answered returns what an event makes of its generation's entry. A failure
// that is not resent changes nothing, since a replay may yet publish the file.
func (r *Receipts) answered(entry journal.Entry, e *event.Event) journal.Entry {
	switch {
	case entry.State != journal.Sent || r.Groups.Satisfied(entry.Published):
	case receipt.Delivered(e):
		entry.Published = receipt.With(entry.Published, e)
	case e.Type == event.TypeSuperseded:
		entry.Superseded = true
	case e.Data.Resendable && entry.Resends < r.Resends && !entry.Superseded:
		entry.State, entry.Resends = journal.Failed, entry.Resends+1
	}
	if entry.Superseded || r.Groups.Satisfied(entry.Published) {
		entry.Positions = nil
	}
	return entry
}

func (w *Watcher) act(ctx context.Context, e *event.Event, before, after journal.Entry) error {
	r := w.cfg.Receipts
	f, _ := w.fileAt(after.Path)
	f.Stamp = after.Stamp
	switch {
	case before.State != journal.Sent || r.Groups.Satisfied(before.Published):
		return nil
	case r.Groups.Satisfied(after.Published):
		r.Tell(f, after, nil)
	case after.State == journal.Failed:
		w.cfg.Log.Warn("sending the file again", "path", f.Path, "resend", after.Resends, "of", r.Resends, "reason", receipt.Refusal(e))
	case receipt.Delivered(e):
		return nil
	default:
		r.Tell(f, after, receipt.Refusal(e))
		return nil
	}
	if t := w.files[f.Name]; t != nil && !t.busy && t.stamp.Resembles(f.Stamp) {
		f.Stamp = t.stamp
		return w.consult(ctx, t, f)
	}
	return nil
}

// disposal returns how to move or delete the entry's file, or nil if the file must stay for now.
func (w *Watcher) disposal(e journal.Entry) tree.Disposal {
	if r := w.cfg.Receipts; r != nil && r.Groups.Satisfied(e.Published) {
		return r.Take
	}
	return nil
}

// dispose has a published file taken away, once it is closed and verified.
func (w *Watcher) dispose(t *tracked, f tree.File, e journal.Entry) {
	const open = "the file is published, but stays until it is no longer open for writing"
	switch {
	case w.cfg.Receipts.Take == nil:
	case !t.writer:
		w.verify(t, f, e)
	case t.problem != open:
		t.problem = open
		w.cfg.Log.Warn(open, "file", f.Local())
	}
}

// concludeHeld finishes the disposals that a crash cut short.
func (w *Watcher) concludeHeld(ctx context.Context) error {
	entries, err := w.cfg.Journal.Select(ctx, func(e journal.Entry) bool {
		f, ok := w.fileAt(e.Path)
		return ok && len(e.Published) > 0 && f.Held(e.ID)
	})
	for _, e := range entries {
		f, _ := w.fileAt(e.Path)
		f.Stamp = e.Stamp
		stamp, failure := f.Conclude(e.ID, w.disposal(e))
		if failure != nil && !errors.Is(failure, tree.ErrChanged) && !errors.Is(failure, tree.ErrWriter) {
			w.cfg.Log.Error("the file is published but could not be taken away", "file", f.Local(), "reason", failure)
		}
		if stamp != f.Stamp { // so that a file which was put back is not sent again
			err = errors.Join(err, w.amend(ctx, f, func(e *journal.Entry) { e.Stamp = stamp }))
		}
	}
	return err
}
