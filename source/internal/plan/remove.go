package plan

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"chunkline/source/internal/model"
)

// This is the end of a file's life under Options.Remove, and the comparison of content that it shares with other steps.

// remove has a published file verified and removed, once it is at rest and known to be closed. Where its writers are
// invisible it was sent all the same, since a later version can follow, but removing it would lose that version.
func (p *Planner) remove(f *file, o model.Observation, e *model.Entry) {
	stays := func(level slog.Level, until, reason string, args ...any) {
		if f.problem != reason {
			f.problem = reason
			p.log(level, "the file is published, but stays until it "+until, append([]any{"file", o.File.Local()}, args...)...)
		}
	}
	var reason string
	switch {
	case e.Unsettled && !p.atRest(f): // what MaxWait released may be only the start of a file
		p.timers.start(f, f.since.Add(p.opts.MinAge), closely)
		stays(slog.LevelInfo, "has been unchanged for --min-age", "it is not at rest")
		return
	case f.asked&writers == 0: // every file comes back here, through Inspected, once its writers are known
		p.inspect(f, decide|writers)
		return
	case o.Writers == model.WritersOpen:
		reason = "it has a writer"
	case o.Writers == model.WritersNone, e.Closed, p.closedByAge(f):
		e.Removing = true
		p.save(*e, e.State)
		p.verify(f, o.File, e, thenRemove)
		return
	case p.opts.ClosedAfter > 0:
		reason = fmt.Sprintf("its writers are invisible, because %v, and it has yet to be unchanged for --closed-after", o.Invisible)
	default:
		reason = fmt.Sprintf("its writers are invisible, because %v, and no notification has shown it being closed or renamed into place; "+
			"--closed-after sets a time after which such a file counts as closed", o.Invisible)
	}
	f.writer, f.invisible = true, o.Writers == model.WritersUnknown
	stays(slog.LevelWarn, "is no longer open for writing", reason, "reason", reason)
}

// What the driver does with a file whose content it finds to be what was sent.
const (
	thenKeep   = false
	thenRemove = true
)

// verify has the driver compare a file with what was sent.
func (p *Planner) verify(f *file, local model.File, e *model.Entry, remove bool) {
	p.clearUnsent(f)
	p.occupy(f)
	p.mirror.verifying++
	p.out.Verify = append(p.out.Verify, Verify{File: local, Remove: remove, ID: e.ID, SHA256: e.SHA256, HadWriter: e.Writer})
}

// Verified answers a Verify. e is the entry of the file's path.
func (p *Planner) Verified(now time.Time, found Finding, e model.Entry) {
	p.now = now
	f, was := p.files[p.keyOf(found.File)], e.State
	p.release(f)
	p.mirror.verifying--
	switch {
	case p.opts.Once:
		p.verifiedOnce(f, found, e)
		return
	case errors.Is(found.Err, model.ErrPinned):
		p.awaitUnpinning(f, found, e)
		return
	case found.Differs:
		p.log(slog.LevelInfo, "the file's content is no longer what was sent", "path", found.File.Path)
		e.State = model.Cancelled
	case found.Removed: // so that it is sent again if it is put back, unless a crash comes before this is saved
		e.Removed, e.RemovedSize = now.UTC(), e.FileVersion.Size
		e.FileVersion, e.Date = model.Version{}, model.Date{}
	case found.Same:
		e.FileVersion, e.Writer = found.File.Version, found.Writer
	}
	if found.Same || found.Differs {
		e.Removing = found.Removed
		p.save(e, was)
	}
	f.version = found.File.Version
	// After the comparison, an error that something does not exist is about where the file should go.
	if err := found.Err; err == nil || errors.Is(err, model.ErrChanged) || !found.Same && model.IsNotExist(err) {
		p.inspect(f, stat|decide)
		return
	}
	message := "the file could not be compared with what was sent"
	if found.Remove {
		message = "the file is published but could not be taken away"
	}
	p.log(slog.LevelError, message, "file", found.File.Local(), "retry_in", retryAfter, "reason", found.Err)
	p.timers.start(f, now.Add(retryAfter), stat|decide)
	p.inspect(f, stat)
}

// checkPinnedEvery is longer than checkWritersEvery, because each try is journaled.
const checkPinnedEvery = 2 * time.Second

// awaitUnpinning leaves a published file for as long as a program, such as a viewer, keeps it from being removed.
func (p *Planner) awaitUnpinning(f *file, found Finding, e model.Entry) {
	if reason := found.Err.Error(); f.problem != reason {
		f.problem = reason
		p.log(slog.LevelWarn, "the file is published, but stays until it is closed", "file", found.File.Local(), "reason", reason)
	}
	e.Removing = false // so that an edit meanwhile is a version of this file, and not a different one
	p.save(e, e.State)
	p.timers.start(f, p.now.Add(checkPinnedEvery), stat|decide)
	p.inspect(f, stat)
}
