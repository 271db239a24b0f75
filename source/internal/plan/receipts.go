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
	case !p.concerns(ev, &before), p.ignoresReceipt(f, ev, &before):
		return before
	case f != nil && f.busy:
		if !slices.ContainsFunc(p.early[f], func(other event.Event) bool { return other.ID == ev.ID && other.Data.Site == ev.Data.Site }) {
			p.early[f] = append(p.early[f], *ev)
		}
		return before
	}
	after, v := p.judge(f, before, ev)
	v = p.noteMirrorAnswer(ev, &after, v)
	if after.Positions != nil && (after.Superseded || p.done(&after)) && !p.othersWant(&after) {
		after.Positions = nil
	}
	if !p.opts.Stream { // a stream's entry was made before its size was known
		local.Version = before.FileVersion
	}
	o := model.Outcome{File: local, Entry: after}
	switch v {
	case published, undecided:
	case leftOut:
		o.Err = p.leftOut(ev)
	default:
		o.Err = failure(ev)
	}
	switch {
	case v == deltaFailed && f == nil:
		v, o.Err = failed, fmt.Errorf("%w; the file is gone, so it cannot be sent in full", o.Err)
	case v == deltaFailed && p.opts.Stream:
		o.Err = fmt.Errorf("%w; a stream cannot be repeated, so run the command again, which sends it in full", o.Err)
	case v == deltaFailed:
		p.log(slog.LevelWarn, "the delta has failed; sending the file in full", "path", local.Path, "reason", o.Err)
	case v == resend:
		p.log(slog.LevelWarn, "sending the file again", "path", local.Path, "resend", after.Resends, "of", p.opts.Resends, "reason", o.Err)
	}
	if p.opts.Once {
		if v != failed || !p.retakes(f, ev) {
			p.answerOnce(f, v, o, ev.Data.Site != "")
		}
		return after
	}
	p.save(after, before.State)
	if s := p.site(ev.Data.Site); s != nil && f == nil { // a file that is gone has no debt whose end would do this
		p.unblockMarkers(s, local)
	}
	if v == published || v == leftOut || v == failed {
		p.report(Answer, o)
	}
	if f != nil && v != undecided {
		f.untold = f.untold && v != published && v != leftOut
		f.endHold(v == failed)
	}
	if f != nil && (v != undecided || p.MayRemove(&after) && ev.Data.Site != "") {
		p.inspect(f, decide) // which leads to awaitReceipts, and for a published file on to remove
	}
	return after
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
		for i := range f.debts {
			if d := &f.debts[i]; d.need == ask && !f.busy {
				p.schedule(f, d, 0)
			}
		}
	}
}
