package watcher

import (
	"container/list"
	"context"
	"errors"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// retryAfter is the delay before a file that could not be read is tried again, since not every cause shows in its
// metadata.
const retryAfter = time.Minute

// tracked is what the watcher knows of a name. A file is waiting in the queue until it is MinAge old, busy being
// sent or verified, or else idle: sent, refused or failed.
type tracked struct {
	name      string
	version   tree.Version
	since     time.Time     // when this version was first seen, or sending it failed
	waiting   *list.Element // its place in the queue, or among the held files or markers
	unsent    *unsent       // nil unless it has content that Kafka lacks
	marker    *markerHold   // nil unless it is a marker that has been held back
	problem   string        // as last reported
	lastScan  uint64
	busy      bool // handed out or being verified, and no outcome yet
	stale     bool // seen to change while busy
	failed    bool
	asking    bool // it is queued only to request its receipt
	writer    bool // sent, and to be verified once it is no longer open for writing
	invisible bool // that writer is not known to exist, but cannot be ruled out

	rewritten    bool  // its last change was in place, and no append
	refused      bool  // a pipeline has failed its last generation
	expiredHolds uint8 // in a row

	recheckAt    time.Time     // when to check the journal again, unless zero
	early        []event.Event // receipts that came while busy
	missedEvents bool          // receipts may have been missed while busy
}

// statPath stats name and everything below it, and updates what the watcher knows of them.
func (w *Watcher) statPath(ctx context.Context, name string) error {
	return w.visit(ctx, name, func() error { return nil })
}

// visit is statPath with a call of between after each file.
func (w *Watcher) visit(ctx context.Context, name string, between func() error) error {
	found := false
	for f, problem := range w.cfg.Tree.Walk(name, w.notifier.add) {
		if err := w.observe(ctx, f, problem); err != nil {
			return err
		}
		if err := between(); err != nil {
			return err
		}
		found = found || f.Name == name
	}
	if t := w.files[name]; t != nil && !found {
		w.forget(t)
	}
	return nil
}

func (w *Watcher) observe(ctx context.Context, f tree.File, problem error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t, known := w.files[f.Name]
	if !known {
		t = &tracked{name: f.Name}
		w.files[f.Name] = t
	}
	t.lastScan = w.scans
	changed := t.version != f.Version
	switch {
	case t.busy:
		t.stale = t.stale || changed
	case problem != nil:
		w.dequeue(t)
		w.clearUnsent(t)
		t.version = tree.Version{}
		w.reportFailure(t, transfer.Outcome{File: f, Err: problem})
	case changed:
		t.noteChange(t.version, f.Version)
		t.version, t.since, t.failed = f.Version, time.Now(), false
		return w.reconcile(ctx, t, f)
	case t.failed && time.Since(t.since) > retryAfter:
		t.failed = false
		w.enqueue(t)
	case !t.recheckAt.IsZero() && !time.Now().Before(t.recheckAt), t.writer && t.waiting == nil && w.mayHaveClosed(t, f):
		return w.reconcile(ctx, t, f)
	}
	return nil
}

// fillBatch fills the next batch with files that have been quiet for long enough, and then with those that are overdue.
func (w *Watcher) fillBatch(ctx context.Context) error {
	if w.backlog.Len() > 0 {
		if err := w.checkRoot(); err != nil {
			return err
		}
	}
	for len(w.interrupted) > 0 && !w.batch.Full() {
		w.batch.Add(w.interrupted[0])
		w.interrupted = w.interrupted[1:]
	}
	now := time.Now()
	for w.queue.Len() > 0 && !w.batch.Full() {
		t, _ := w.queue.Front().Value.(*tracked)
		if now.Sub(t.since) < w.cfg.MinAge {
			break
		}
		if w.holdsBack(t, now) {
			w.dequeue(t)
			t.waiting = w.held.PushBack(t)
			continue
		}
		version := t.version
		if err := w.statPath(ctx, t.name); err != nil {
			return err
		}
		if t.waiting == nil || t.version != version {
			continue
		}
		f := w.current(t)
		state, _ := w.writers(f)
		if state == writersOpen && !t.asking {
			w.awaitWriter(t, f)
			continue
		}
		if f.Closed, f.Unsettled = state == writersNone, w.outgrowsReads(t, now); f.Unsettled {
			w.resetDeadline(t)
		}
		if err := w.offer(ctx, t, f); err != nil {
			return err
		}
	}
	return w.addOverdue(ctx, now)
}

// handOut adds a waiting file to the batch.
func (w *Watcher) handOut(t *tracked, f tree.File) {
	w.dequeue(t)
	w.noteExpiredHold(t)
	t.busy, t.asking = true, false
	if f.Date.File != "" {
		w.dates[t.name] = f.Date
	}
	w.batch.Add(f)
}

func (w *Watcher) handleOutcome(ctx context.Context, o transfer.Outcome) error {
	if o.Interrupted {
		w.interrupted = append(w.interrupted, o.File)
		return nil
	}
	t := w.files[o.File.Name]
	if o.File.Date.File != "" { // the session gives a rewritten file a new date
		w.dates[t.name] = o.File.Date
	}
	recheck, missedEvents := t.stale, t.missedEvents
	w.release(t)
	switch {
	case o.Err == nil:
		w.clearUnsent(t)
		t.problem, t.writer, t.invisible = "", o.Writer, false
		if t.recheckAt = time.Now(); !missedEvents {
			t.recheckAt = t.recheckAt.Add(receiptTimeout)
		}
	case errors.Is(o.Err, tree.ErrChanged) || tree.IsNotExist(o.Err):
		w.cfg.Log.Info("the file changed before all of it was sent", "path", o.File.Path)
		if t.noteChange(o.File.Version, o.File.Latest().Version); t.unsent != nil {
			t.unsent.interrupted = true
		}
		t.version, recheck = tree.Version{}, true
		if o.ReceiptRequested && errors.Is(o.Err, tree.ErrChanged) {
			// The journal still has the file as sent, perhaps under the version that it has now.
			if err := w.updateEntry(ctx, o.File, func(e *journal.Entry) { e.State = journal.Cancelled }); err != nil {
				return err
			}
		}
	default:
		w.clearUnsent(t)
		t.failed, t.since = true, time.Now()
		w.reportFailure(t, o)
	}
	if !recheck {
		return nil
	}
	return w.statPath(ctx, t.name)
}

// release ends a file's time as busy.
func (w *Watcher) release(t *tracked) {
	w.deferred = append(w.deferred, t.early...)
	t.busy, t.stale, t.early, t.missedEvents = false, false, nil, false
}

// updateEntry changes the journal's entry of a file that is not busy.
func (w *Watcher) updateEntry(ctx context.Context, f tree.File, change func(*journal.Entry)) error {
	return w.cfg.Journal.Update(ctx, []string{f.Path}, func(_ int, e journal.Entry) journal.Entry {
		change(&e)
		return e
	})
}

// reportFailure reports a problem unless it is the one last reported for the name.
func (w *Watcher) reportFailure(t *tracked, o transfer.Outcome) {
	if problem := o.Err.Error(); problem != t.problem {
		t.problem = problem
		w.cfg.OnFailure(o)
	}
}

func (w *Watcher) forget(t *tracked) {
	if t.busy {
		t.stale = true
		return
	}
	w.dequeue(t)
	w.clearUnsent(t)
	delete(w.files, t.name)
	if w.dates[t.name].Born == 0 { // nothing else would tell the file from a successor that reuses its inode
		delete(w.dates, t.name)
	}
}

func (w *Watcher) enqueue(t *tracked) {
	t.since, t.waiting = time.Now(), w.queue.PushBack(t)
}

func (w *Watcher) dequeue(t *tracked) {
	if t.waiting != nil {
		w.queue.Remove(t.waiting) // a list ignores an element of another
		w.held.Remove(t.waiting)
		w.writing.Remove(t.waiting)
		w.markers.Remove(t.waiting)
		t.waiting = nil
	}
}
