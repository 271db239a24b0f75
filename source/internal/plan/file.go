package plan

import (
	"errors"
	"log/slog"
	"maps"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/roster"
)

// This is the life of a file, in order. It is observed, and inspected together with its journal entry. If the entry
// is of other content, it waits for its turn and is sent. Each receipt has it inspected again, until the entry says
// that it is published. It is then verified and removed. Every decision is made afresh from an inspection, so a
// restarted sender goes on where the last one stopped.

const (
	// retryAfter is the delay before a file that could not be read is tried again, since not every cause shows in
	// its metadata.
	retryAfter = time.Minute
	// receiptTimeout is how long a receipt may be missing before it is requested again. It is long because a
	// request costs a chunk for each file, and the usual cause is only consumer lag.
	receiptTimeout = 24 * time.Hour
)

// Observe takes what a scan or a notification has found at a name.
func (p *Planner) Observe(now time.Time, o model.Observation) {
	if p.now = now; p.opts.Mirror {
		p.observeMirrored(o)
	} else if p.opts.Once {
		p.takeUp(o)
	} else if f, changed := p.observe(o); changed {
		p.inspect(f, decide)
	} else if f != nil && f.writer && (!f.invisible || o.Writers == model.WritersNone || p.closedByAge(f)) {
		// No file is opened whose writers are known to be invisible, since there may be many.
		p.inspect(f, decide|writers)
	}
}

// observe updates a watcher's file. It returns nil unless the file can be decided about.
func (p *Planner) observe(o model.Observation) (f *file, changed bool) {
	if o.Absent {
		if f := p.files[o.File.Name]; f != nil {
			p.forget(f)
		}
		return nil, false
	}
	f = p.track(o.File)
	f.marker, changed = o.IsMarker, f.version != o.File.Version || o.File.Via != "" && f.rotation == nil
	switch {
	case f.busy:
		f.stale = f.stale || changed
		return nil, false
	case o.Err != nil:
		f.version = model.Version{}
		p.fail(f, model.Outcome{File: o.File, Err: o.Err})
		return nil, false
	case changed:
		f.noteChange(o.File.Version)
		f.since, f.standing = p.now, pending
	}
	return f, changed
}

// Inspected answers an Inspect. e is the entry of o.File.Path, or the zero Entry.
func (p *Planner) Inspected(now time.Time, o model.Observation, e *model.Entry) {
	p.now = now
	f := p.files[p.keyOf(o.File)]
	if p.opts.Once && (f.gone || f.job.entry != nil) {
		p.recall(f, *e)
		return
	} else if p.opts.Once {
		f.version, f.job.file = o.File.Version, o.File
	} else if usable, changed := p.observe(o); usable == nil || !changed && f.asked&decide == 0 {
		return
	}
	p.timers.stop(f)
	f.held, f.writer, f.invisible = false, false, false
	if o.File.Via != "" {
		p.followRotated(f, o, e)
		return
	}
	switch same, sure := p.compare(f, o.File, e); {
	case p.isManifest(f):
		p.decideManifest(f, o, e)
	case !p.opts.Mirror && p.awaitsSites(e, o.File.Version):
		f.standing = awaiting
		p.timers.start(f, p.moved.Add(roster.SilentAfter), decide)
	case !same:
		p.send(f, o, e)
	case !sure, e.Writer && p.opts.Once:
		p.verify(f, o.File, e, thenKeep)
	case e.Writer && f.asked&writers == 0:
		p.inspect(f, decide|writers)
	case e.Writer && o.Writers != model.WritersOpen: // its writer may have changed it without a trace in the metadata
		p.verify(f, o.File, e, thenKeep)
	case p.opts.Once:
		p.skip(f, *e, !e.Missing.IsZero())
	case p.opts.Mirror:
		p.tend(f, o, e)
	default:
		p.awaitReceipts(f, o, e)
	}
}

// compare reports whether a file is what its entry says was sent. If it is not sure, only the content can tell.
func (p *Planner) compare(f *file, local model.File, e *model.Entry) (same, sure bool) {
	sent, version := e.FileVersion, local.Version
	switch {
	case p.opts.Mirror:
		return compareMirrored(f, local, e)
	case p.opts.Skip == SkipNothing, f.job != nil && f.job.mustSend:
		return false, true
	case e.Elsewhere && (len(p.sites) == 0 || !p.repays): // nothing shows who reads this topic
		return false, true
	case p.opts.Skip == SkipSent:
		return e.IsSent(version, p.now) || e.MayBeSent(version, p.now), sent == version
	case e.State != model.Sent || !p.stands(e) || !maps.Equal(e.Meta, p.opts.Meta):
		return false, true
	case local.Marker && !e.Marks(local): // a marker announces its directory, so it goes again whenever a file there has
		return false, true
	}
	return sent == version || e.SHA256 != nil && sent.Size == version.Size && sent.PermBits == version.PermBits, sent == version
}

// send sends a file whose content Kafka lacks, once it is at rest and closed or MaxWait has passed, and once its
// last version has had time to arrive. Every wait ends in another inspection, which leads here again. A watcher's
// new file usually comes twice: it waits for MinAge in the first case, and then goes in the last.
func (p *Planner) send(f *file, o model.Observation, e *model.Entry) {
	u := p.markUnsent(f)
	restless, open := !p.atRest(f), o.Writers == model.WritersOpen
	overdue := p.opts.MaxWait > 0 && !p.now.Before(u.deadline)
	switch hold := p.holdEnd(f, e); {
	case restless && !overdue:
		p.waitUntil(f, f.since.Add(p.opts.MinAge))
	case p.now.Before(hold):
		p.awaitLastVersion(f, hold)
	case f.asked&writers == 0 && p.opts.Once:
		p.inspect(f, decide|writers)
	case f.asked&closely != closely && !p.opts.Once:
		p.timers.start(f, f.since, closely) // that time has passed, so Tick looks again as soon as there is room to send
	case open && restless && f.rewritten:
		// Between two writes of a rewrite in place, the file is a mix of two versions that no read can detect.
		p.timers.start(f, p.now.Add(checkWritersEvery), closely)
	case open && !restless && !p.passesWriter(f, overdue): // which has arranged the wait, or given the file up
	case p.traces(f, &o.File):
	default:
		// Under a short MinAge, a file that outgrows every read seems to be at rest each time.
		outgrows := overdue && u.interrupted && !f.rewritten
		o.File.Unsettled = restless || open || outgrows
		o.File.Closed = !restless && o.Writers == model.WritersNone && !p.opts.Once
		u.open = u.open && open
		p.handOut(f, o.File)
	}
}

// handOut has a file sent, unless it is a marker that must wait.
func (p *Planner) handOut(f *file, local model.File) {
	if f.marker && !p.passesFolder(f, &local) {
		return
	}
	p.occupy(f)
	p.noteHandedOut(f, local.Unsettled)
	f.refused, f.askAt = false, p.now.Add(receiptTimeout)
	p.dispatch(f, local)
}

// dispatch passes a busy file to the driver. A marker must first learn where its folder's files are.
func (p *Planner) dispatch(f *file, local model.File) {
	if p.isMirrored(f) {
		local.Follows = p.mirror.follows
	}
	if f.marker && !local.Asks && !p.opts.DryRun {
		p.out.Survey = append(p.out.Survey, local)
	} else {
		p.out.Send = append(p.out.Send, local)
	}
}

// Sent answers a Send.
func (p *Planner) Sent(now time.Time, o model.Outcome) {
	if p.now = now; o.File.To != nil {
		p.repaid(o)
		return
	}
	if p.sending--; p.opts.Mirror {
		p.sentMirrored(o)
	}
	if p.opts.Once {
		p.sentOnce(o)
		return
	}
	if o.Interrupted {
		p.out.Send = append(p.out.Send, o.File)
		return
	}
	f := p.files[o.File.Name]
	p.release(f)
	switch {
	case o.File.Excluded:
		p.log(slog.LevelInfo, "cancelled a half-sent file that the filter leaves out", "path", o.File.Path)
		p.forget(f)
	case o.Err == nil && p.isMirrored(f):
		p.report(Result, o)
		p.forget(f)
	case o.Err == nil:
		p.report(Result, o)
		p.clearUnsent(f)
		f.standing, f.problem, f.writer, f.unsettled = awaiting, "", o.Entry.Writer, o.Entry.Unsettled
		if !f.askAt.IsZero() { // which it is after a Recheck
			f.askAt = now.Add(receiptTimeout)
		}
		p.timers.start(f, f.askAt, decide)
		f.untold = f.untold || !o.ReceiptRequested
		p.account(f, &o.Entry, true)
	case errors.Is(o.Err, model.ErrChanged) || model.IsNotExist(o.Err):
		p.log(slog.LevelInfo, "the file changed before all of it was sent", "path", o.File.Path)
		if f.unsent != nil {
			f.unsent.interrupted = true
		}
		if o.ReceiptRequested && errors.Is(o.Err, model.ErrChanged) {
			// The journal still has the file as sent, perhaps under the version that it has now.
			o.Entry.State = model.Cancelled
			p.save(o.Entry, model.Sent)
		}
		f.since, f.askAt = now, time.Time{}
		p.inspect(f, stat|decide)
	default:
		p.fail(f, o)
		f.askAt = time.Time{}
		p.timers.start(f, now.Add(retryAfter+p.opts.MinAge), closely)
	}
}

// fail reports why a watcher cannot send a file, unless that is the reason last reported.
func (p *Planner) fail(f *file, o model.Outcome) {
	p.timers.stop(f)
	p.clearUnsent(f)
	p.clearDebts(f)
	f.standing, f.held, f.writer = unsendable, false, false
	if problem := o.Err.Error(); problem != f.problem {
		f.problem = problem
		p.report(Result, o)
	}
}

// awaitReceipts decides about a watcher's file that Kafka has. receipts.go puts the pipelines' answers into e.
func (p *Planner) awaitReceipts(f *file, o model.Observation, e *model.Entry) {
	p.clearUnsent(f)
	f.standing, f.unsettled, f.writer = awaiting, e.Unsettled, f.asked&writers != 0 && o.Writers == model.WritersOpen
	done := p.opts.Receipts && p.done(e)
	if p.account(f, e, false); done {
		f.standing = answered
	}
	if f.untold && done && p.result(e, p.wait) == satisfied { // by a change of the roster
		f.untold = false
		p.report(Answer, model.Outcome{File: o.File, Entry: *e})
	}
	switch {
	case !p.opts.Receipts:
	case p.MayRemove(e):
		p.remove(f, o, e)
	case p.repay(f, o.File, e), done && !p.awaitsUnreachable(e):
	case e.Superseded && !done:
		f.refused = true
	case len(p.sites) > 0 && !p.awaitsUnreachable(e): // each site is asked by itself
	case p.now.Before(f.askAt):
		p.timers.start(f, f.askAt, decide)
	case f.asked&closely != closely || !p.atRest(f):
		f.standing = pending
		p.timers.start(f, f.since.Add(p.opts.MinAge), closely)
	default: // sending it again requests the receipt
		o.File.Closed = o.Writers == model.WritersNone
		p.handOut(f, o.File)
	}
}
