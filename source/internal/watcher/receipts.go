package watcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/tree"
)

// receiptTimeout is how long a receipt may be missing before it is requested again. It is long because a request
// costs a chunk for each file, and the usual cause is only consumer lag.
const receiptTimeout = 24 * time.Hour

// Receipts says what a watcher does about the pipelines' events.
type Receipts struct {
	Groups  receipt.Groups
	Resends int           // of one version of a file
	Dispose tree.Disposal // nil keeps published files
	Advisor *receipt.Advisor

	// OnReceipt is called with nil once a file is published, or with why it was not.
	OnReceipt func(tree.File, journal.Entry, error)
}

// HandleEvents passes on events, which may be about anyone's files.
func (w *Watcher) HandleEvents(ctx context.Context, events []event.Event) {
	post(ctx, w.events, events)
}

// RequestMissedReceipts says that events may have been missed, so that outstanding receipts are requested again.
func (w *Watcher) RequestMissedReceipts(ctx context.Context) { post(ctx, w.missed, struct{}{}) }

func (w *Watcher) recheckAll() {
	w.nextScan = time.Now()
	for _, t := range w.files {
		t.missedEvents = t.busy
		if !t.recheckAt.IsZero() {
			t.recheckAt = w.nextScan
		}
	}
}

// reconcile compares an idle file with its journal entry, and queues it to be sent, verified or disposed of as
// needed. Queueing a file that was already sent requests its receipt.
func (w *Watcher) reconcile(ctx context.Context, t *tracked, f tree.File) error {
	f = w.dated(f)
	e, err := w.cfg.Journal.Get(ctx, f.Path)
	if err != nil {
		return err
	}
	now, recheckAt := time.Now(), t.recheckAt
	sent := e.IsSent(f.Version, now)
	w.dequeue(t)
	t.recheckAt, t.writer, t.invisible, t.asking = time.Time{}, sent && e.Writer && f.HasWriter(), false, false
	if !sent && !e.MayBeSent(f.Version, now) {
		w.markUnsent(t)
		t.unsent.holdUntil = w.holdEnd(t, &e, now)
		w.enqueue(t)
		return nil
	}
	w.clearUnsent(t)
	switch r := w.cfg.Receipts; {
	case !sent, e.Writer && !t.writer:
		t.recheckAt = recheckAt
		w.verify(t, f, e, nil) // afterwards the file is reconciled again
	case r == nil:
	case r.Groups.Satisfied(e.Answers()):
		w.dispose(t, f, e)
	case e.Superseded, r.Groups.AllSkipped(e.Answers()):
	case now.Before(recheckAt):
		t.recheckAt = recheckAt
	default:
		t.asking = true
		w.enqueue(t)
	}
	return nil
}

// handleEvents journals a batch of receipts in one write, and only then acts on them.
func (w *Watcher) handleEvents(ctx context.Context, events []event.Event) error {
	var ours []event.Event
	var paths []string
	for _, e := range events {
		w.cfg.Receipts.Advisor.Heard(&e)
		f, ok := w.cfg.Tree.FileAt(e.Data.Path)
		if !ok {
			continue
		}
		entry, err := w.cfg.Journal.Get(ctx, f.Path)
		switch t := w.files[f.Name]; {
		case err != nil:
			return err
		case !w.cfg.Receipts.Groups.Counts(&e, entry.Generation()):
		case t != nil && t.busy:
			// Until the outcome comes, only the session may write the file's journal entry.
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
		before[i], after[i] = old, w.cfg.Receipts.applyEvent(old, &ours[i])
		return after[i]
	})
	for i := 0; err == nil && i < len(ours); i++ {
		err = w.actOnEvent(ctx, &ours[i], before[i], after[i])
	}
	return err
}

// applyEvent returns what an event makes of its generation's entry. A failure
// that is not resent changes nothing, since a replay may yet publish the file.
func (r *Receipts) applyEvent(entry journal.Entry, e *event.Event) journal.Entry {
	switch {
	case failsDelta(&entry, e):
		entry.FailDelta()
	case entry.State != journal.Sent || r.Groups.Satisfied(entry.Answers()):
	case receipt.Delivered(e):
		entry.Published = receipt.With(entry.Published, e)
	case e.Type == event.TypeSkipped && len(r.Groups) == 0: // this is no answer, since another pipeline may publish it
	case e.Type == event.TypeSkipped:
		entry.Skipped = receipt.With(entry.Skipped, e)
	case slices.Contains(entry.Skipped, e.Group()): // a group that does not want the file cannot fail it
	case e.Type == event.TypeSuperseded:
		entry.Superseded = true
	case receipt.Resendable(e) && entry.Resends < r.Resends && !entry.Superseded:
		entry.State, entry.Resends = journal.Failed, entry.Resends+1
	}
	if entry.Superseded || r.Groups.Done(entry.Answers()) {
		entry.Positions = nil
	}
	return entry
}

// failsDelta reports whether an event asks for a delta's file in full. That holds even if another pipeline has
// published the delta, since this one could not use any later delta either. It does not count as a resend, because
// the generation that follows has no base and so cannot fail in this way.
func failsDelta(entry *journal.Entry, e *event.Event) bool {
	return entry.State == journal.Sent && entry.Base != nil && !entry.Superseded && receipt.Resendable(e) && !entry.Answers().Has(e.Group())
}

func (w *Watcher) actOnEvent(ctx context.Context, e *event.Event, before, after journal.Entry) error {
	r := w.cfg.Receipts
	f, _ := w.cfg.Tree.FileAt(after.Path)
	f.Version = after.FileVersion
	t := w.files[f.Name]
	switch {
	case failsDelta(&before, e) && t == nil:
		r.OnReceipt(f, after, fmt.Errorf("%w; the file is gone, so it cannot be sent in full", receipt.Failure(e)))
	case failsDelta(&before, e):
		w.cfg.Log.Warn("the delta has failed; sending the file in full", "path", f.Path, "reason", receipt.Failure(e))
	case before.State != journal.Sent || r.Groups.Satisfied(before.Answers()):
		return nil
	case r.Groups.Satisfied(after.Answers()):
		r.OnReceipt(f, after, nil)
	case r.Groups.AllSkipped(before.Answers()):
		return nil
	case r.Groups.AllSkipped(after.Answers()):
		r.OnReceipt(f, after, r.Groups.LeftOut(e))
	case e.Type == event.TypeSkipped:
		r.Advisor.Skipped(e)
		return nil
	case after.State == journal.Failed:
		w.cfg.Log.Warn("sending the file again", "path", f.Path, "resend", after.Resends, "of", r.Resends, "reason", receipt.Failure(e))
	case receipt.Delivered(e), slices.Contains(after.Skipped, e.Group()):
		return nil
	default:
		r.OnReceipt(f, after, receipt.Failure(e))
		if t != nil {
			t.endHold(true)
		}
		return nil
	}
	if t == nil {
		return nil
	}
	if t.endHold(false); !t.busy && t.version.EqualExceptCtime(f.Version) {
		f.Version = t.version
		return w.reconcile(ctx, t, f)
	}
	return nil
}

// disposal returns how to move or delete the entry's file, or nil if the file must stay for now.
func (w *Watcher) disposal(e journal.Entry) tree.Disposal {
	if r := w.cfg.Receipts; r != nil && r.Groups.Satisfied(e.Answers()) {
		return r.Dispose
	}
	return nil
}

// atRest reports whether the version that e records is known to have been unchanged for MinAge. One that MaxWait
// released may be only the start of a file, and must first prove to be its end.
func (w *Watcher) atRest(t *tracked, e *journal.Entry) bool {
	return !e.Unsettled || time.Since(t.since) >= w.cfg.MinAge
}

// dispose queues a published file to be verified and then moved or deleted, once it is at rest and known to be closed.
func (w *Watcher) dispose(t *tracked, f tree.File, e journal.Entry) {
	take := w.cfg.Receipts.Dispose
	if take == nil {
		return
	}
	if !w.atRest(t, &e) {
		t.recheckAt = t.since.Add(w.cfg.MinAge)
		w.cfg.Log.Info("the file is published, but stays until it has been unchanged for --min-age", "file", f.Local())
		return
	}
	reason, invisible := w.whyNotClosed(t, f, &e)
	if reason == "" {
		w.verify(t, f, e, take)
		return
	}
	if t.writer, t.invisible = true, invisible; t.problem != reason {
		t.problem = reason
		w.cfg.Log.Warn("the file is published, but stays until it is no longer open for writing", "file", f.Local(), "reason", reason)
	}
}

// finishDisposals finishes the disposals that a crash cut short.
func (w *Watcher) finishDisposals(ctx context.Context) error {
	entries, err := w.cfg.Journal.Select(ctx, func(e journal.Entry) bool {
		f, ok := w.cfg.Tree.FileAt(e.Path)
		return ok && (len(e.Published) > 0 || e.Elsewhere) && f.Held(e.ID)
	})
	for _, e := range entries {
		f, _ := w.cfg.Tree.FileAt(e.Path)
		f.Version = e.FileVersion
		version, failure := f.FinishDispose(e.ID, w.disposal(e))
		if failure != nil && !errors.Is(failure, tree.ErrChanged) && !errors.Is(failure, tree.ErrWriter) {
			w.cfg.Log.Error("the file is published but could not be taken away", "file", f.Local(), "reason", failure)
		}
		if version != f.Version { // so that a file which was put back is not sent again
			err = errors.Join(err, w.updateEntry(ctx, f, func(e *journal.Entry) { e.FileVersion = version }))
		}
	}
	return err
}
