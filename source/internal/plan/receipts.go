package plan

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/model"
)

// Receipt takes an event, which may be about anyone's file, and returns what it makes of the entry. A watcher's
// driver passes the file that the event's path stands for and that path's entry, or zero values if the path is not
// the watcher's. A run needs neither, since other runs may replace its entries, and so it remembers its own.
func (p *Planner) Receipt(now time.Time, ev *event.Event, local model.File, before model.Entry) (after model.Entry) {
	p.now = now
	p.adviseOfGroup(ev)
	f := p.files[local.Name]
	if p.opts.Once {
		if f = p.run.awaited[ev.Data.ID]; f == nil {
			return before
		}
		local, before = f.job.file, *f.job.entry
	}
	switch {
	case !p.opts.Groups.counts(ev, before.Generation()):
		return before
	case f != nil && f.busy:
		if !slices.ContainsFunc(p.early[f], func(other event.Event) bool { return other.ID == ev.ID }) {
			p.early[f] = append(p.early[f], *ev)
		}
		return before
	}
	after, v := p.judge(before, ev)
	if after.Superseded || p.opts.Groups.Done(&after) {
		after.Positions = nil
	}
	local.Version = before.FileVersion
	o := model.Outcome{File: local, Entry: after}
	switch v {
	case published, undecided:
	case leftOut:
		o.Err = p.opts.Groups.leftOut(ev)
	default:
		o.Err = fmt.Errorf("%s in group %s: %s", ev.Data.State, ev.Group(), ev.Data.Reason)
	}
	switch {
	case v == deltaFailed && f == nil:
		v, o.Err = failed, fmt.Errorf("%w; the file is gone, so it cannot be sent in full", o.Err)
	case v == deltaFailed:
		p.log(slog.LevelWarn, "the delta has failed; sending the file in full", "path", local.Path, "reason", o.Err)
	case v == resend:
		p.log(slog.LevelWarn, "sending the file again", "path", local.Path, "resend", after.Resends, "of", p.opts.Resends, "reason", o.Err)
	}
	if p.opts.Once {
		p.answerOnce(f, v, o)
		return after
	}
	p.save(after, before.State)
	if v == published || v == leftOut || v == failed {
		p.report(Answer, o)
	}
	if f != nil && v != undecided {
		f.endHold(v == failed)
		p.inspect(f, decide) // which leads to awaitReceipts, and for a published file on to remove
	}
	return after
}

// verdict is what an event settles about a generation.
type verdict uint8

const (
	undecided verdict = iota
	published
	leftOut // by every group
	failed
	resend
	deltaFailed
)

// judge applies an event to its generation's entry. A failure that is not resent changes nothing, since a replay
// may yet publish the file.
func (p *Planner) judge(e model.Entry, ev *event.Event) (model.Entry, verdict) {
	groups, group := p.opts.Groups, ev.Group()
	resendable := ev.Type == event.TypeFailed && ev.Data.Resendable && !e.Superseded
	wasLeftOut := groups.allSkipped(&e)
	switch {
	case e.State != model.Sent:
		return e, undecided
	case resendable && e.Base != nil && !hasAnswered(&e, group):
		// This holds even if another pipeline has published the delta, since this one could not use any later delta
		// either. It is no resend, because the generation that follows has no base and so cannot fail in this way.
		e.FailDelta()
		return e, deltaFailed
	case groups.Satisfied(&e):
		return e, undecided
	case delivered(ev):
		if ev.Type == event.TypeSuperseded {
			e.Kept = ev.Data.Kept
		}
		e.Published = with(e.Published, group)
	case ev.Type == event.TypeSkipped:
		// If no groups are named this is no answer, since another pipeline may publish the file. A run still notes
		// it, to say so if none does.
		if p.adviseOfSkip(ev); len(groups) > 0 || p.opts.Once {
			e.Skipped = with(e.Skipped, group)
		}
	case slices.Contains(e.Skipped, group), p.opts.Once && hasAnswered(&e, group):
		return e, undecided // a group that does not want the file cannot fail it
	case resendable && e.Resends < p.opts.Resends:
		e.State, e.Resends = model.Failed, e.Resends+1
		return e, resend
	default:
		e.Superseded = e.Superseded || ev.Type == event.TypeSuperseded
		return e, failed
	}
	switch {
	case groups.Satisfied(&e):
		return e, published
	case groups.allSkipped(&e) && !wasLeftOut:
		return e, leftOut
	}
	return e, undecided
}

// Resume has a watcher send an unfinished generation as its entry has it. That is also what cancels one whose file
// has changed or gone. o is what the name holds now. Every Sent that is owed for an ended session must come first.
func (p *Planner) Resume(now time.Time, o model.Observation, e *model.Entry) {
	p.now = now
	f := p.track(o.File)
	if f.busy {
		return
	}
	p.clearUnsent(f)
	f.marker, f.version, f.standing = o.IsMarker, e.FileVersion, pending
	p.markUnsent(f)
	if f.marker && o.File.Version.EqualExceptCtime(e.FileVersion) {
		p.inspect(f, stat|decide) // a marker resumes only after its directory has been checked again
		return
	}
	local := o.File
	local.Version, local.Date, local.Unsettled, local.Closed = e.FileVersion, e.Date, e.Unsettled, e.Closed
	p.occupy(f)
	f.stale, f.askAt = true, now.Add(receiptTimeout)
	p.out.Send = append(p.out.Send, local)
}

// Recheck has a watcher compare every file with the journal again, and request the receipts that it lacks.
func (p *Planner) Recheck(now time.Time) {
	p.now = now
	for _, f := range p.files {
		if f.askAt = (time.Time{}); !f.busy && (f.standing == awaiting || f.standing == answered) {
			f.standing = pending
			p.timers.start(f, now, stat|decide)
		}
	}
}
