package engine

import (
	"iter"
	"maps"
	"slices"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/manifest"
)

// The files that go first have a way of their own from the planner to the producer, on which no other file is ever
// ahead of them: their own timers, an outbox, and queues in the session. What is left is to find them in time. A run
// looks for them before the rest, and a watcher never pauses its scans. But a pass over a mirror goes in the order of
// the manifest, and pauses while many files wait, so this file looks ahead of it.

// maxAhead bounds the files that a run takes up ahead of one pass, and those that a watcher has waiting ahead of it.
const maxAhead = 1 << 15

// outbox is the batches that wait for the session.
type outbox struct {
	waiting []model.Batch
	batches chan model.Batch // to feed, and so to the session
}

// add puts a file into the last batch. more is how many may follow at once.
func (o *outbox) add(f model.File, more int) {
	if len(o.waiting) == 0 || o.waiting[len(o.waiting)-1].Full() {
		o.waiting = append(o.waiting, model.Batch{Files: make([]model.File, 0, min(more, model.MaxBatchFiles))})
	}
	o.waiting[len(o.waiting)-1].Add(f)
}

// hasRoom reports whether the next batch can take more files.
func (o *outbox) hasRoom() bool { return len(o.waiting) == 0 || !o.waiting[0].Full() }

// next returns the next batch and where it is to go, which is nil if there is none. taken follows once it has gone.
func (o *outbox) next() (chan<- model.Batch, model.Batch) {
	if len(o.waiting) == 0 {
		return nil, model.Batch{}
	}
	return o.batches, o.waiting[0]
}

func (o *outbox) taken() { o.waiting = slices.Delete(o.waiting, 0, 1) }

// goesFirst reports whether a file that is due passes the others. A marker must follow them, and a resend is never urgent.
func (e *engine) goesFirst(f model.File) bool {
	return e.cfg.Plan.First != nil && f.To == nil && !f.Marker && e.cfg.Plan.First(f)
}

// ahead is the search for the files that go first, beyond the name that a pass has come to.
type ahead struct {
	next  func() (model.File, error, bool) // nil once it is over
	stop  func()
	found map[string]bool // by a run
}

// lookAhead goes on with the search while the pass is paused, and reports whether there is more to do at once.
func (e *engine) lookAhead() (more bool) {
	p := e.pass
	if e.cfg.Plan.First == nil || p.Draft || !e.urgent.hasRoom() || e.isFullAhead() {
		return false
	}
	if p.ahead == nil {
		p.ahead = &ahead{found: map[string]bool{}}
		p.ahead.next, p.ahead.stop = iter.Pull2(p.Tree.Walk(".", p.enter))
	}
	if e.watcher != nil {
		for _, name := range slices.Sorted(maps.Keys(e.watcher.notifiedFirst)) {
			for f, err := range p.Tree.Walk(name, p.enter) {
				e.takeAhead(f, err)
			}
			if e.isFullAhead() {
				break // this name and the rest are walked once there is room
			}
			delete(e.watcher.notifiedFirst, name)
		}
	}
	for i := 0; p.ahead.next != nil && i < model.MaxBatchFiles && !e.isFullAhead(); i++ {
		if f, err, ok := p.ahead.next(); !ok {
			p.ahead.next = nil
		} else if manifest.Compare(f.Name, p.reached) > 0 {
			e.takeAhead(f, err)
		}
	}
	e.runActions()
	return p.ahead.next != nil
}

// isFullAhead reports whether the search must pause. A watcher's pass can last for days, so it counts only the files
// that still wait. A run remembers each name until its pass ends.
func (e *engine) isFullAhead() bool {
	if e.cfg.Plan.Once {
		return e.pass.ahead != nil && len(e.pass.ahead.found) >= maxAhead
	}
	return e.planner.Excess() >= maxAhead
}

// takeNotified takes the names that notifications have given, and reports whether some may be missing.
func (w *watcher) takeNotified() (lost bool) {
	if w.pass == nil || w.cfg.Plan.First == nil {
		return w.dir.Notifier.Take(w.notified)
	}
	names := map[string]struct{}{}
	lost = w.dir.Notifier.Take(names)
	maps.Copy(w.notified, names)
	maps.Copy(w.notifiedFirst, names)
	return lost
}

// takeAhead tells the planner of a file that goes first. The journal then shows whether it has changed, and the pass
// itself deals with all that cannot be sent.
func (e *engine) takeAhead(f model.File, err error) {
	if err != nil || !e.cfg.Plan.First(f) || e.isFullAhead() || e.pass.Header.CheckName(f.Name) != nil {
		return
	}
	if f.Follows = e.pass.Follows(); e.cfg.Plan.Once {
		e.pass.ahead.found[f.Name] = true
	}
	e.planner.Observe(time.Now(), model.Observation{File: f})
}

// tookAhead reports whether a run has taken a file up already. If that has changed since, the next pass finds it.
func (e *engine) tookAhead(name string) bool {
	return e.cfg.Plan.Once && e.pass.ahead != nil && e.pass.ahead.found[name]
}

// end releases what the pass holds.
func (p *passing) end() {
	if p.stop(); p.ahead != nil {
		p.ahead.stop()
	}
}
