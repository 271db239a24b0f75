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

// retryAfter is the pause before a file that could not be read is tried again,
// since not every cause shows in its stamp.
const retryAfter = time.Minute

// tracked is what the watcher knows of a name. It is waiting, busy, or at rest:
// sent, refused or failed.
type tracked struct {
	name     string
	stamp    tree.Stamp
	since    time.Time     // when this stamp was first seen, or sending it failed
	waiting  *list.Element // its place in the queue
	problem  string        // as last reported
	lastScan uint64
	busy     bool // handed out or being verified, and no outcome yet
	stale    bool // seen to change while busy
	failed   bool
	writer   bool // sent, and to be verified once it is no longer open for writing

	review  time.Time     // when to consult the journal again, unless zero
	early   []event.Event // answers that came while busy
	unheard bool          // answers may have been missed while busy
}

// look brings what is known at and below name up to date.
func (w *Watcher) look(ctx context.Context, name string) error {
	return w.visit(ctx, name, func() error { return nil })
}

// visit is look with a call of between after each file.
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
	changed := t.stamp != f.Stamp
	switch {
	case t.busy:
		t.stale = t.stale || changed
	case problem != nil:
		w.dequeue(t)
		t.stamp = tree.Stamp{}
		w.complain(t, transfer.Outcome{File: f, Err: problem})
	case changed:
		t.stamp, t.failed = f.Stamp, false
		return w.consult(ctx, t, f)
	case t.failed && time.Since(t.since) > retryAfter:
		t.failed = false
		w.enqueue(t)
	case !t.review.IsZero() && !time.Now().Before(t.review), t.writer && t.waiting == nil && !f.HasWriter():
		return w.consult(ctx, t, f)
	}
	return nil
}

// gather fills the next batch with files that have been quiet for long enough.
func (w *Watcher) gather(ctx context.Context) error {
	for len(w.again) > 0 && !w.batch.Full() {
		w.batch.Add(w.again[0])
		w.again = w.again[1:]
	}
	now := time.Now()
	for w.queue.Len() > 0 && !w.batch.Full() {
		t, _ := w.queue.Front().Value.(*tracked)
		if now.Sub(t.since) < w.cfg.MinAge {
			break
		}
		stamp := t.stamp
		if err := w.look(ctx, t.name); err != nil {
			return err
		}
		if t.waiting != nil && t.stamp == stamp {
			w.dequeue(t)
			t.busy = true
			f := w.cfg.Tree.File(t.name)
			f.Stamp = stamp
			w.batch.Add(f)
		}
	}
	return nil
}

func (w *Watcher) settle(ctx context.Context, o transfer.Outcome) error {
	if o.Interrupted {
		w.again = append(w.again, o.File)
		return nil
	}
	t := w.files[o.File.Name]
	lookAgain, unheard := t.stale, t.unheard
	w.release(t)
	switch {
	case o.Err == nil:
		t.problem, t.writer = "", o.Writer
		if t.review = time.Now(); !unheard {
			t.review = t.review.Add(askAfter)
		}
	case errors.Is(o.Err, tree.ErrChanged) || tree.Gone(o.Err):
		w.cfg.Log.Info("the file changed before all of it was sent", "path", o.File.Path)
		t.stamp, lookAgain = tree.Stamp{}, true
		if o.Asked && errors.Is(o.Err, tree.ErrChanged) {
			// The journal still has the file as sent, perhaps under the stamp that it has now.
			if err := w.amend(ctx, o.File, func(e *journal.Entry) { e.State = journal.Cancelled }); err != nil {
				return err
			}
		}
	default:
		t.failed, t.since = true, time.Now()
		w.complain(t, o)
	}
	if !lookAgain {
		return nil
	}
	return w.look(ctx, t.name)
}

// release ends a file's time as busy.
func (w *Watcher) release(t *tracked) {
	w.overdue = append(w.overdue, t.early...)
	t.busy, t.stale, t.early, t.unheard = false, false, nil, false
}

// amend changes the journal's entry of a file that is not busy.
func (w *Watcher) amend(ctx context.Context, f tree.File, change func(*journal.Entry)) error {
	return w.cfg.Journal.Update(ctx, []string{f.Path}, func(_ int, e journal.Entry) journal.Entry {
		change(&e)
		return e
	})
}

// complain reports a problem unless it is the one last reported for the name.
func (w *Watcher) complain(t *tracked, o transfer.Outcome) {
	if problem := o.Err.Error(); problem != t.problem {
		t.problem = problem
		w.cfg.Complain(o)
	}
}

func (w *Watcher) forget(t *tracked) {
	if t.busy {
		t.stale = true
		return
	}
	w.dequeue(t)
	delete(w.files, t.name)
}

func (w *Watcher) enqueue(t *tracked) {
	t.since, t.waiting = time.Now(), w.queue.PushBack(t)
}

func (w *Watcher) dequeue(t *tracked) {
	if t.waiting != nil {
		w.queue.Remove(t.waiting)
		t.waiting = nil
	}
}
