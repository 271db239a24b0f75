package watcher

import (
	"fmt"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/tree"
)

// A file that is open for writing is not sent, unless MaxWait releases it, and is never moved or deleted. Where the
// system cannot tell, notifications may. If they cannot either, the file is sent once it is at rest, since a later
// version can still follow it, but it is not removed, since that would lose what is written later.

// checkWritersEvery is how often the files that wait for their writers are examined.
const checkWritersEvery = 250 * time.Millisecond

// writers returns whether a file is open for writing, and why the system cannot tell, if it cannot.
func (w *Watcher) writers(f tree.File) (writers, error) {
	switch open, err := f.CheckWriter(); {
	case err != nil:
		return w.notifier.writers(f), err
	case open:
		return writersOpen, nil
	}
	return writersNone, nil
}

// isOpen reports whether a file is known to be open for writing.
func (w *Watcher) isOpen(f tree.File) bool {
	state, _ := w.writers(f)
	return state == writersOpen
}

// awaitWriter sets a file aside that is at rest but open for writing.
func (w *Watcher) awaitWriter(t *tracked, f tree.File) {
	if t.unsent == nil { // it is being tried again after a failure
		w.markUnsent(t)
	}
	w.dequeue(t)
	t.waiting = w.writing.PushBack(t)
	switch {
	case t.unsent.open:
	case w.cfg.MaxWait > 0:
		w.cfg.Log.Info("the file is open for writing, and waits until it is closed or --max-wait has passed", "file", f.Local())
	default:
		w.cfg.Log.Warn("the file is open for writing, and waits until it is closed; --max-wait sends such a file as it is", "file", f.Local())
	}
	t.unsent.open = true
}

// releaseClosed puts the files whose writers have gone back at the head of the queue.
func (w *Watcher) releaseClosed() {
	if time.Since(w.writersChecked) < checkWritersEvery {
		return
	}
	for e := w.writing.Back(); e != nil; {
		t, _ := e.Value.(*tracked)
		if e = e.Prev(); !w.isOpen(w.current(t)) {
			w.dequeue(t)
			t.waiting, t.unsent.open = w.queue.PushFront(t), false
		}
	}
	w.writersChecked = time.Now()
}

// whyNotClosed says why the sent file of an entry may still be written to, or returns "" if it is known to be closed.
// invisible means that no writer is known either.
func (w *Watcher) whyNotClosed(t *tracked, f tree.File, e *journal.Entry) (reason string, invisible bool) {
	state, err := w.writers(f)
	switch {
	case state == writersOpen:
		return "it has a writer", false
	case state == writersNone, e.Closed, w.closedByAge(t):
		return "", false
	case w.cfg.ClosedAfter > 0:
		return fmt.Sprintf("its writers are invisible, because %v, and it has yet to be unchanged for --closed-after", err), true
	}
	return fmt.Sprintf("its writers are invisible, because %v, and no notification has shown it being closed or renamed into place; "+
		"--closed-after sets a time after which such a file counts as closed", err), true
}

func (w *Watcher) closedByAge(t *tracked) bool {
	return w.cfg.ClosedAfter > 0 && time.Since(t.since) >= w.cfg.ClosedAfter
}

// mayHaveClosed reports whether it is worth asking whyNotClosed again about a file that stays. It opens no file
// whose writers are known to be invisible, since there may be many.
func (w *Watcher) mayHaveClosed(t *tracked, f tree.File) bool {
	if t.invisible {
		return w.notifier.writers(f) == writersNone || w.closedByAge(t)
	}
	return !w.isOpen(f)
}
