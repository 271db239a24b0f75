package watcher

import (
	"time"

	"chunkline/source/internal/journal"
)

// A pipeline does not merge a generation while a newer one is on its way, so a file that changes faster than it can
// be published would never arrive. The next version is therefore held back until the last has its receipt. Since
// that may never come, the hold is bounded: minHold, and the time that the last version takes at holdRate. Each hold that
// expires doubles the next one, up to maxHold, so that a slower pipeline still gets its turn.
const (
	minHold  = 10 * time.Second
	holdRate = 1 << 20 // bytes a second
	maxHold  = 10 * time.Minute
)

// holdEnd returns until when the version that follows e is held back, or zero if it is not.
func (w *Watcher) holdEnd(t *tracked, e *journal.Entry, now time.Time) time.Time {
	r := w.cfg.Receipts
	switch {
	case r == nil, e.State != journal.Sent, e.Superseded, t.refused, r.Groups.Done(e.Answers()), e.Misdated(now):
		return time.Time{}
	case e.Updated.Before(w.started), e.Updated.After(now): // its receipt may have been missed, or the clock has stepped
		return time.Time{}
	}
	hold := minHold + time.Duration(e.FileVersion.Size/holdRate)*time.Second
	for i := uint8(0); i < t.expiredHolds && hold < maxHold; i++ {
		hold = min(2*hold, maxHold)
	}
	// Adding to now gives the result a monotonic reading.
	return now.Add(hold - now.Sub(e.Updated))
}

// holdsBack reports whether a file that is due must wait for its last version's receipt.
func (w *Watcher) holdsBack(t *tracked, now time.Time) bool {
	u := t.unsent
	if u == nil || !now.Before(u.holdUntil) {
		return false
	}
	if !u.held {
		u.held = true
		w.cfg.Log.Info("the file's next version waits for the receipt of the last",
			"file", w.cfg.Tree.File(t.name).Local(), "at_most", u.holdUntil.Sub(now).Round(time.Second))
	}
	return true
}

// releaseHeld puts the files whose hold has ended back at the head of the queue.
func (w *Watcher) releaseHeld(now time.Time) {
	for e := w.held.Back(); e != nil; {
		t, _ := e.Value.(*tracked)
		if e = e.Prev(); !w.holdsBack(t, now) {
			w.dequeue(t)
			t.waiting = w.queue.PushFront(t)
		}
	}
}

// endHold is called when a file's last generation has its answer, which is a failure if refused is set.
func (t *tracked) endHold(refused bool) {
	t.refused, t.expiredHolds = refused, 0
	if t.unsent != nil {
		t.unsent.holdUntil, t.unsent.held = time.Time{}, false
	}
}

// noteExpiredHold is called as a file is handed out, and says so if that is because its hold has expired.
func (w *Watcher) noteExpiredHold(t *tracked) {
	const enough = 8 // doublings to take minHold past maxHold
	t.refused = false
	if u := t.unsent; u != nil && u.held {
		u.holdUntil, u.held, t.expiredHolds = time.Time{}, false, min(t.expiredHolds+1, enough)
		w.cfg.Log.Warn("the file's last version still has no receipt; sending the newest", "file", w.cfg.Tree.File(t.name).Local())
	}
}
