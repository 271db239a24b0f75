package plan

import (
	"log/slog"
	"time"

	"chunkline/source/internal/model"
)

// With Options.FollowLogs, a file that leaves its name is sent to its end before its successor. The driver holds such
// a file open, and goes on showing it under the name, with File.Via set, until the planner lets it go. The next file
// that has had the name then takes its turn. A Trace finds the files that the driver has not seen leave.

const (
	// minQuiet is the least time for which a rotated file whose writers are invisible must be unchanged.
	minQuiet = 2 * time.Second
	// openQuiet is that time for one that is known to be open. Both count only once its successor has content, which
	// shows that the writer has reopened its log.
	openQuiet = time.Minute
	// maxDrain is how long a rotated file that is still written may hold up a successor with content. It is also how
	// long one without such a successor must be unchanged, if its writers are invisible.
	maxDrain = 10 * time.Minute

	maxTries   = 6 // at sending a rotated file, in a row
	tryAgainIn = 10 * time.Second
)

// rotation is the state of a file that has left its name.
type rotation struct {
	via      string
	followed time.Time // since when a successor has content

	last     model.Version // that was handed out
	lastAt   time.Time
	final    bool // that version is the last to be sent, even if the file grows
	tries    int  // since a version was sent
	verified bool
}

// followRotated is Inspected for a file that has left its name.
func (p *Planner) followRotated(f *file, o model.Observation, e *model.Entry) {
	if f.asked&closely != closely {
		p.inspect(f, closely)
		return
	}
	if f.rotation == nil || f.rotation.via != o.File.Via {
		if !isLog(o, e) {
			p.letGo(f, o)
			return
		}
		f.rotation = &rotation{via: o.File.Via}
	}
	r, version := f.rotation, o.File.Version
	if o.Departure.Followed && r.followed.IsZero() {
		r.followed = p.now
	}
	lastSent := e.State == model.Sent && e.FileVersion.EqualExceptCtime(r.last)
	if lastSent {
		r.tries = 0
	}
	sent, closed := e.IsSent(version, p.now) || e.MayBeSent(version, p.now), p.isLeft(f, o)
	// A log must not end with a delta. That could fail after the file is gone, and a site that read it late would have
	// to keep each link of its chain.
	sent = sent && (e.Base == nil || o.Departure.How == model.Renamed)
	// A file that was renamed within the selection goes on under its new name.
	cut := o.Departure.How == model.Renamed || !r.followed.IsZero() && p.now.Sub(r.followed) >= maxDrain
	if !sent && (!r.final || !lastSent) {
		p.sendRotated(f, o, e, closed, cut)
		return
	}
	p.clearUnsent(f)
	if f.standing = awaiting; sent {
		if p.account(f, e, false); p.repay(f, o.File, e) {
			return
		}
	}
	switch hold := p.holdEnd(f, e); {
	case !closed && !cut:
		p.timers.start(f, p.now.Add(checkWritersEvery), closely)
	case sent && e.Writer && o.Writers == model.WritersNone && !r.verified:
		r.verified = true
		p.verify(f, o.File, e, thenKeep)
	case p.now.Before(hold) && !o.Departure.Queued: // until its receipt comes, it may have to be sent again
		p.timers.start(f, p.now.Add(checkWritersEvery), closely)
	default:
		if o.Departure.How != model.Renamed && (o.Writers == model.WritersOpen || !closed) {
			p.log(slog.LevelWarn, "a program has not reopened its rotated log, and what it writes to the old file from now on is not sent", "file", p.local(f))
		}
		p.finishRotated(f, o, e)
	}
}

// isLog reports whether a file that has left its name is to be sent to its end. That is not so for one that a newer
// version has replaced, or that was only temporary.
func isLog(o model.Observation, e *model.Entry) bool {
	open, sent := o.Writers == model.WritersOpen, e.FileVersion
	switch {
	case o.Departure.How == model.Rotated, o.Departure.How == model.Unlinked && open:
		return true
	case e.ID == "" || sent.Inode != o.File.Version.Inode:
		return false
	}
	return e.Log || open || o.File.Version.Size > sent.Size
}

// isLeft reports whether a rotated file's writers are taken to have left it.
func (p *Planner) isLeft(f *file, o model.Observation) bool {
	switch quiet := p.now.Sub(f.since); o.Writers {
	case model.WritersNone:
		return true
	case model.WritersOpen:
		return o.Departure.Followed && quiet >= openQuiet
	default:
		return o.Departure.Followed && quiet >= min(max(p.opts.MinAge, minQuiet), maxDrain) || quiet >= maxDrain
	}
}

// sendRotated sends a rotated file as soon as it is closed, and until then once in each MaxWait.
func (p *Planner) sendRotated(f *file, o model.Observation, e *model.Entry, closed, cut bool) {
	r := f.rotation
	switch u := p.markUnsent(f); {
	case r.tries >= maxTries:
		p.log(slog.LevelError, "the end of the rotated file cannot be sent; going on with its successor", "file", p.local(f))
		p.finishRotated(f, o, e)
	case r.tries > 0 && p.now.Sub(r.lastAt) < tryAgainIn:
		p.timers.start(f, r.lastAt.Add(tryAgainIn), closely)
	case !closed && !cut && p.now.Before(u.deadline):
		p.timers.start(f, p.now.Add(checkWritersEvery), closely)
	case p.traces(f, &o.File):
	default:
		r.last, r.lastAt, r.final, r.tries = o.File.Version, p.now, cut && !closed, r.tries+1
		o.File.Unsettled, o.File.Closed = o.Writers != model.WritersNone, o.Writers == model.WritersNone
		p.handOut(f, o.File)
	}
}

// finishRotated journals that the path has held a log, so that the next file does not replace it, and lets it go.
func (p *Planner) finishRotated(f *file, o model.Observation, e *model.Entry) {
	if modified := o.File.Version.ModTime(); o.Departure.How == model.Rotated {
		f.rotated, e.Rotated = max(f.rotated, modified.UnixNano()), max(e.Rotated, modified.UnixNano())
	}
	if e.Log = true; e.ID != "" {
		p.save(*e, e.State)
	}
	p.clearUnsent(f)
	p.letGo(f, o)
}

func (p *Planner) letGo(f *file, o model.Observation) {
	p.writeOff(f)
	f.rotation, f.version, f.rewritten, f.standing = nil, model.Version{}, false, pending
	p.out.Release = append(p.out.Release, o.File)
	p.inspect(f, stat|decide)
}

// traces reports whether a file that is due must wait for a Trace. Once it is sent, its entry has nothing left by
// which to find the files that had its name before.
func (p *Planner) traces(f *file, local *model.File) bool {
	if local.Rotated = f.rotated; !p.opts.FollowLogs || p.opts.Once || f.marker || f.asked&traced != 0 {
		return false
	}
	p.occupy(f)
	p.out.Trace = append(p.out.Trace, *local)
	return true
}

// Traced answers a Trace. If a file was found, the name shows that from now on.
func (p *Planner) Traced(now time.Time, local model.File) {
	p.now = now
	f := p.files[local.Name]
	p.release(f)
	p.inspect(f, closely|traced)
}
