package watcher

import (
	"container/list"
	"context"
	"time"

	"chunkline/source/internal/tree"
)

// longWait is how much longer than MinAge and MaxWait a file may be kept waiting before it is reported.
const longWait = time.Minute

// unsent is what the watcher knows of a file whose latest content is not in Kafka. It lasts through any number of
// changes and failed reads, until a version is sent.
type unsent struct {
	since time.Time
	entry *list.Element // in Watcher.backlog

	// These are set only with MaxWait.
	deadline time.Time     // when the file goes even if it is not at rest
	place    *list.Element // in Watcher.deadlines

	restless    bool // it has changed again since it began to wait
	interrupted bool // a read of it has failed because it changed
	open        bool // it has been due, and waits for its writer
	reported    bool // as having waited for long

	holdUntil time.Time // until when it waits for the last version's receipt, unless zero
	held      bool      // it has been due, and was held back
}

// markUnsent notes that a file has content to send.
func (w *Watcher) markUnsent(t *tracked) {
	if t.unsent != nil {
		t.unsent.restless = true
		return
	}
	t.unsent = &unsent{since: time.Now(), entry: w.backlog.PushBack(t)}
	w.resetDeadline(t)
}

// clearUnsent notes that a file has nothing to send.
func (w *Watcher) clearUnsent(t *tracked) {
	if t.unsent == nil {
		return
	}
	if w.backlog.Remove(t.unsent.entry); t.unsent.place != nil {
		w.deadlines.Remove(t.unsent.place)
	}
	t.unsent = nil
}

func (w *Watcher) resetDeadline(t *tracked) {
	if w.cfg.MaxWait == 0 {
		return
	}
	u := t.unsent
	if u.deadline = time.Now().Add(w.cfg.MaxWait); u.place == nil {
		u.place = w.deadlines.PushBack(t)
	}
	w.deadlines.MoveToBack(u.place)
}

// noteChange remembers whether a file was last rewritten in place.
func (t *tracked) noteChange(from, to tree.Version) {
	if from != (tree.Version{}) {
		t.rewritten = to.Inode == from.Inode && to.Size <= from.Size && !to.ModTime().Equal(from.ModTime())
	}
}

// outgrowsReads reports whether a file is overdue because it grew while it was read. Under a short MinAge such a
// file seems to be at rest each time.
func (w *Watcher) outgrowsReads(t *tracked, now time.Time) bool {
	u := t.unsent
	return w.cfg.MaxWait > 0 && u != nil && u.interrupted && !t.rewritten && !now.Before(u.deadline)
}

// addOverdue fills the batch with files that have not come to rest, or have not been closed, within MaxWait.
func (w *Watcher) addOverdue(ctx context.Context, now time.Time) error {
	var overdue []*tracked // collected first, since a stat may change the list
	for e := w.deadlines.Front(); e != nil && !w.batch.Full(); e = e.Next() {
		t, _ := e.Value.(*tracked)
		if now.Before(t.unsent.deadline) {
			break
		}
		if t.waiting != nil && !w.holdsBack(t, now) {
			overdue = append(overdue, t)
		}
	}
	for _, t := range overdue {
		if w.batch.Full() {
			break
		}
		if err := w.statPath(ctx, t.name); err != nil {
			return err
		}
		if t.waiting == nil || t.unsent == nil {
			continue
		}
		// Between two writes of a rewrite in place, the file is a mix of two versions that no read can detect.
		f := w.current(t)
		restless, open := time.Since(t.since) < w.cfg.MinAge, w.isOpen(f)
		if t.rewritten && restless && open {
			continue
		}
		f.Unsettled = restless || open
		w.resetDeadline(t) // so that a file which cannot be read consistently is not tried without a pause
		if err := w.offer(ctx, t, f); err != nil {
			return err
		}
	}
	return nil
}

// reportWaiting names each file that has long been kept waiting, once, and counts them. A file that is at rest and
// only queues behind others, or is being sent, is not kept waiting.
func (w *Watcher) reportWaiting() {
	count := 0
	for _, t := range w.files {
		u := t.unsent
		if u == nil {
			continue
		}
		waited := time.Since(u.since)
		changing := u.restless && time.Since(t.since) < w.cfg.MinAge || u.interrupted
		if !u.reported && waited-w.cfg.MinAge-w.cfg.MaxWait > longWait && (changing || u.held || u.open || t.marker != nil) {
			u.reported = true
			w.cfg.Log.Warn("the file has long been waiting to be sent",
				"file", w.cfg.Tree.File(t.name).Local(), "waited", waited.Round(time.Second), "reason", w.whyWaiting(t))
		}
		if u.reported {
			count++
		}
	}
	if w.cfg.OnWaiting != nil {
		w.cfg.OnWaiting(count)
	}
}

func (w *Watcher) whyWaiting(t *tracked) string {
	switch u := t.unsent; {
	case t.marker != nil:
		return "it is a marker, and " + w.cfg.Tree.File(t.marker.blocker).Local() + " " + t.marker.reason
	case u.held && time.Now().Before(u.holdUntil):
		return "its last version has no receipt yet"
	case u.open && w.cfg.MaxWait == 0:
		return "it is open for writing; --max-wait sends such a file as it is"
	case w.cfg.MaxWait == 0:
		return "it keeps changing; --max-wait sends such a file as it is"
	}
	return "it keeps being rewritten, so no consistent version could be read"
}
