package plan

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"chunkline/source/internal/model"
)

const (
	checkWritersEvery = 250 * time.Millisecond
	// writerGrace is how long a run waits for a file to be closed, unless MaxWait is set. It covers a program that
	// is just finishing, and keeps a run from cron from hanging on a log that is never closed.
	writerGrace = 10 * time.Second
	// longWait is how much longer than MinAge and MaxWait a file may be kept waiting before it is reported.
	longWait = time.Minute
)

// A pipeline does not merge a generation while a newer one is on its way, so a file that changes faster than it can
// be published would never arrive. The next version is therefore held back until the last has its receipt. Since
// that may never come, the hold is bounded: minHold, and the time that the last version takes at holdRate. Each hold
// that expires doubles the next one, up to maxHold, so that a slower pipeline still gets its turn.
const (
	minHold  = 10 * time.Second
	holdRate = 1 << 20 // bytes a second
	maxHold  = 10 * time.Minute
	// maxDoublings takes minHold past maxHold.
	maxDoublings = 8
)

// ErrStillOpen is why a run gives up a file whose writer has not closed it in time.
var ErrStillOpen = errors.New("is still open for writing; --max-wait sends such a file as it is")

// unsent is what is known of a file whose latest content is not in Kafka. It lasts through any number of changes
// and interrupted reads, until a version is sent.
type unsent struct {
	since    time.Time
	deadline time.Time // when MaxWait releases it

	restless    bool // it has changed again since it began to wait
	interrupted bool // a read of it has failed because it changed
	open        bool // it has been due, and waits for its writer
	behindLast  bool // it has been due, and waits for its last version's receipt
	reported    bool // as having waited for long
}

func (p *Planner) markUnsent(f *file) *unsent {
	if f.unsent != nil {
		return f.unsent
	}
	p.clearDebts(f) // the next generation goes to every site
	f.unsent = &unsent{since: p.now, deadline: p.now.Add(p.opts.MaxWait)}
	if f.standing != unsendable { // another try at a file that cannot be sent adds nothing to the backlog
		f.since, f.standing, p.unsent[f] = p.now, pending, struct{}{}
	}
	return f.unsent
}

func (p *Planner) clearUnsent(f *file) {
	f.unsent = nil
	delete(p.unsent, f)
}

// noteChange takes a file's new version.
func (f *file) noteChange(to model.Version) {
	if from := f.version; from != (model.Version{}) {
		f.rewritten = to.Inode == from.Inode && to.Size <= from.Size && !to.ModTime().Equal(from.ModTime())
	}
	if f.version = to; f.standing == unsendable {
		f.unsent = nil // so that it joins the backlog
	} else if f.unsent != nil {
		f.unsent.restless = true
	}
}

func (p *Planner) atRest(f *file) bool { return p.now.Sub(f.since) >= p.opts.MinAge }

func (p *Planner) closedByAge(f *file) bool {
	return p.opts.ClosedAfter > 0 && p.now.Sub(f.since) >= p.opts.ClosedAfter
}

// waitUntil has an unsent file inspected at a time, or when MaxWait releases it if that is sooner.
func (p *Planner) waitUntil(f *file, at time.Time) {
	if p.opts.MaxWait > 0 && f.unsent.deadline.Before(at) {
		at = f.unsent.deadline
	}
	p.timers.start(f, at, closely)
}

// passesWriter reports whether a file that is at rest goes though it is open for writing. If not, it waits or fails.
func (p *Planner) passesWriter(f *file, overdue bool) bool {
	u, limit := f.unsent, cmp.Or(p.opts.MaxWait, writerGrace)
	const waits = "the file is open for writing, and waits until it is closed"
	switch {
	case u.open:
	case p.opts.DryRun:
		p.log(slog.LevelWarn, "the file is open for writing, and would wait until it is closed or --max-wait releases it", "file", p.local(f))
		return true
	case p.opts.Once:
		p.log(slog.LevelWarn, waits, "file", p.local(f), "at_most", limit)
	case p.opts.MaxWait > 0:
		p.log(slog.LevelInfo, waits+" or --max-wait has passed", "file", p.local(f))
	default:
		p.log(slog.LevelWarn, waits+"; --max-wait sends such a file as it is", "file", p.local(f))
	}
	switch u.open = true; {
	case overdue:
	case p.opts.Once && p.now.Sub(u.since) >= limit:
		p.end(f, Result, model.Outcome{File: f.job.file, Err: ErrStillOpen})
	default:
		p.waitUntil(f, p.now.Add(checkWritersEvery))
	}
	return overdue
}

// holdEnd returns until when the version that follows e is held back, or zero if it is not.
func (p *Planner) holdEnd(f *file, e *model.Entry) time.Time {
	switch {
	case p.opts.Once, !p.opts.Receipts, p.opts.Mirror, e.State != model.Sent, e.Superseded, f.refused, p.done(e), e.Elsewhere, e.Misdated(p.now):
		return time.Time{}
	case p.followsOther(f, e):
		return time.Time{}
	case e.Updated.Before(p.started), e.Updated.After(p.now): // its receipt may have been missed, or the clock has stepped
		return time.Time{}
	}
	hold := minHold + time.Duration(e.FileVersion.Size/holdRate)*time.Second
	for i := uint8(0); i < f.expiredHolds && hold < maxHold; i++ {
		hold = min(2*hold, maxHold)
	}
	// Adding to now gives the result a monotonic reading.
	return p.now.Add(hold - p.now.Sub(e.Updated))
}

// followsOther reports whether a file probably gets a new lineage. A pipeline then delivers the last file first, so a
// hold would only give this one time to be overwritten.
func (p *Planner) followsOther(f *file, e *model.Entry) bool {
	larger := f.version.Inode == e.FileVersion.Inode && f.version.Size > e.FileVersion.Size
	return p.opts.Lineages == model.LineagePerFile && f.rotation == nil && (!larger || !e.Unsettled && e.Earlier == nil)
}

func (p *Planner) awaitLastVersion(f *file, until time.Time) {
	if !f.unsent.behindLast {
		f.unsent.behindLast = true
		p.log(slog.LevelInfo, "the file's next version waits for the receipt of the last", "file", p.local(f), "at_most", until.Sub(p.now).Round(time.Second))
	}
	p.timers.start(f, until, closely)
}

// endHold is called when a file's last generation has its answer, which is a failure if refused is set.
func (f *file) endHold(refused bool) {
	if f.refused, f.expiredHolds = refused, 0; f.unsent != nil {
		f.unsent.behindLast = false
	}
}

// noteHandedOut ends a file's waits, and says so if its hold has expired.
func (p *Planner) noteHandedOut(f *file, unsettled bool) {
	if f.job != nil { // a run waits for no file twice
		p.run.setUnderWay(f, true)
		p.clearUnsent(f)
	}
	u := f.unsent
	if u != nil && unsettled { // so that a file which cannot be read consistently is not tried without a pause
		u.deadline = p.now.Add(p.opts.MaxWait)
	}
	if u != nil && u.behindLast {
		u.behindLast, f.expiredHolds = false, min(f.expiredHolds+1, maxDoublings)
		p.log(slog.LevelWarn, "the file's last version still has no receipt; sending the newest", "file", p.local(f))
	}
}

// Backlog is the files whose latest content Kafka does not have in full. Those that cannot be sent are left out.
type Backlog struct {
	Files int
	Bytes int64
	// Oldest is when the file that has waited longest was found. It is zero if there is none.
	Oldest time.Time
}

// Backlog returns what has yet to be sent.
func (p *Planner) Backlog() Backlog {
	b := Backlog{Files: len(p.unsent)}
	for f := range p.unsent {
		if b.Bytes += f.version.Size; b.Oldest.IsZero() || f.unsent.since.Before(b.Oldest) {
			b.Oldest = f.unsent.since
		}
	}
	return b
}

// EndScan says that every name has been observed since its last call. A watcher forgets those that were not. It
// names each file that has long been kept waiting, once, and returns their number. A file that is at rest and only
// queues behind others, or is being sent, is not kept waiting.
func (p *Planner) EndScan(now time.Time) (waiting int) {
	p.now = now
	if p.scans++; p.opts.Once {
		p.sortFolders()
		return 0
	}
	for _, f := range p.files {
		if f.scan != p.scans-1 && !p.isManifest(f) && (!p.opts.Mirror || len(f.debts) == 0) { // a pass observes only what has changed
			p.forget(f)
		}
	}
	long := slices.DeleteFunc(slices.Collect(maps.Keys(p.unsent)), func(f *file) bool {
		u := f.unsent
		kept := u.restless && !p.atRest(f) || u.interrupted || u.behindLast || u.open || f.held
		return !u.reported && (!kept || now.Sub(u.since)-p.opts.MinAge-p.opts.MaxWait <= longWait)
	})
	slices.SortFunc(long, byKey)
	for _, f := range long {
		if u := f.unsent; !u.reported {
			u.reported = true
			p.log(slog.LevelWarn, "the file has long been waiting to be sent",
				"file", p.local(f), "waited", now.Sub(u.since).Round(time.Second), "reason", p.whyWaiting(f))
		}
	}
	return len(long)
}

func (p *Planner) whyWaiting(f *file) string {
	switch u, d := f.unsent, p.folders[dirOf(p.describe(f))]; {
	case f.held && d.blocker != nil:
		return "it is a marker, and " + p.local(d.blocker) + " " + d.reason
	case u.behindLast:
		return "its last version has no receipt yet"
	case u.open && p.opts.MaxWait == 0:
		return "it is open for writing; --max-wait sends such a file as it is"
	case p.opts.MaxWait == 0:
		return "it keeps changing; --max-wait sends such a file as it is"
	}
	return "it keeps being rewritten, so no consistent version could be read"
}
