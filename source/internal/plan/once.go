package plan

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

// A run, which is a planner with Options.Once, takes its files through the same steps as a watcher. What it adds is
// that each file has an end, of which it reports exactly once, and that the run is over when all have ended.

// remindEvery is how long a run waits for a receipt before it logs a warning. An outage of the pipeline causes no event.
const remindEvery = 30 * time.Second

// run counts the files of a run.
type run struct {
	open      int              // files that have not ended
	underWay  int              // those of them that have been handed out
	awaited   map[string]*file // by generation id
	active    time.Time        // when a file was last sent or ended, or a reminder was logged
	exhausted bool             // once it is, no site is served
	ended     bool             // some file has
	stopped   bool             // before every file had ended
	paths     map[string]bool  // of all its files, if it has markers
}

// job is a run's state of one file.
type job struct {
	file     model.File
	entry    *model.Entry // of its generation, from when that is begun until it needs no more answers
	mustSend bool         // whatever the journal says
	underWay bool
}

func (r *run) setUnderWay(f *file, is bool) {
	switch was := f.job.underWay; {
	case is && !was:
		r.underWay++
	case was && !is:
		r.underWay--
	}
	f.job.underWay = is
}

// follow has a run hear the answers about a file's generation, or with nil, about none.
func (r *run) follow(f *file, e *model.Entry) {
	if f.job.entry != nil {
		delete(r.awaited, f.job.entry.ID)
	}
	if f.job.entry = e; e != nil {
		r.awaited[e.ID] = f
	}
}

// Exhausted reports whether a run will have nothing more sent. Any delta may yet fail, and any site be owed a file.
func (p *Planner) Exhausted() bool {
	if !p.opts.Once || p.scans == 0 || p.run.open != p.run.underWay || p.mirrorOpen() {
		return false
	}
	p.run.exhausted = p.run.exhausted || !p.repays || p.run.open == 0 && !p.lingers()
	return p.run.exhausted
}

// Finished reports whether every file of a run has ended.
func (p *Planner) Finished() bool { return p.Exhausted() && p.run.open == 0 }

// Answered reports whether a run has reported every file, though it may still be waiting for other sites.
func (p *Planner) Answered() bool { return p.scans > 0 && p.run.open == 0 && !p.mirrorOpen() }

// open begins a file's job.
func (p *Planner) open(o model.Observation) *file {
	f := p.track(o.File)
	f.version, f.since, f.marker, f.job = o.File.Version, p.now, o.IsMarker, &job{file: o.File}
	if p.run.open++; p.opts.Markers {
		p.run.paths[o.File.Path] = true
	}
	for d := range p.foldersAbove(f) {
		d.blockers = append(d.blockers, f)
	}
	return f
}

// takeUp is Observe for a run.
func (p *Planner) takeUp(o model.Observation) {
	switch f := p.open(o); {
	case o.Err != nil:
		p.end(f, Result, model.Outcome{File: o.File, Err: o.Err})
	case f.marker:
		p.hold(f)
	case p.opts.Skip == SkipNothing:
		p.inspect(f, decide|writers)
	default:
		p.inspect(f, decide)
	}
}

// verifiedOnce is Verified for a run.
func (p *Planner) verifiedOnce(f *file, found Finding, e model.Entry) {
	if !found.Same || e.ID != found.ID { // if it cannot be read, sending it reports why
		f.job.mustSend = true
		p.inspect(f, decide|writers)
		return
	}
	e.FileVersion, e.Date, e.Writer = found.File.Version, found.File.Date, found.Writer
	p.skip(f, e, true) // so that the next run need not read the file
}

// skip ends a file that need not be sent. Saving its entry keeps that from being pruned.
func (p *Planner) skip(f *file, e model.Entry, save bool) {
	if e.Missing = (time.Time{}); save {
		p.save(e, e.State)
	}
	p.run.follow(f, &e)
	p.account(f, &e, false)
	o := model.Outcome{File: f.job.file, Entry: e}
	if !p.opts.Receipts || p.isMirrored(f) || p.result(&e, p.wait) == satisfied {
		p.end(f, Unchanged, o)
		return
	}
	p.report(Awaited, o)
	p.run.setUnderWay(f, true)
	p.conclude(f)
}

// Begun tells a run of a file's generation, before any receipt for it can come. A stream, which no Send asks for,
// becomes known in this way.
func (p *Planner) Begun(now time.Time, local model.File, g chunk.Generation) {
	p.now = now
	f := p.adopt(local)
	p.run.follow(f, &model.Entry{Path: g.Path, Created: g.Created, ID: g.ID})
}

func (p *Planner) adopt(local model.File) *file {
	f := p.files[p.keyOf(local)]
	if f == nil {
		f = p.open(model.Observation{File: local})
		p.occupy(f)
		p.run.setUnderWay(f, true)
	}
	return f
}

// sentOnce is Sent for a run.
func (p *Planner) sentOnce(o model.Outcome) {
	f := p.adopt(o.File)
	p.release(f)
	f.version, f.job.file, p.run.active = o.File.Version, o.File, p.now
	if p.isMirrored(f) && !o.Interrupted && (errors.Is(o.Err, model.ErrChanged) || model.IsNotExist(o.Err)) { // the next pass finds what is there
		p.log(slog.LevelInfo, "the file changed before all of it was sent", "path", o.File.Path)
		p.dropJob(f)
		return
	}
	if o.Err != nil || !p.opts.Receipts || p.isMirrored(f) {
		p.end(f, Result, o)
		return
	}
	p.report(Result, o)
	*f.job.entry = o.Entry
	p.account(f, &o.Entry, true)
}

// answerOnce is the end of Receipt for a run. It journals an answer that names no site only if this run or the next
// has a use for it.
func (p *Planner) answerOnce(f *file, v verdict, o model.Outcome, named bool) {
	*f.job.entry = o.Entry
	if named || v == deltaFailed || v == published && (p.opts.Skip != SkipNothing || p.opts.Delta || p.opts.Markers) {
		p.save(o.Entry, model.Sent)
	}
	if f.gone {
		p.retire(f)
		return
	}
	if v == deltaFailed && p.opts.Stream {
		v = failed
	}
	switch v {
	case undecided:
	case deltaFailed:
		p.report(Retracted, o)
		p.run.setUnderWay(f, false)
		p.run.follow(f, nil)
		f.job.mustSend, f.job.file.Unsettled = true, false
		p.inspect(f, closely)
	case failed:
		o.Err = p.incomplete(&o.Entry, o.Err)
		fallthrough
	default:
		p.end(f, Answer, o)
	}
}

// end gives a file's last report, and tells the markers above it.
func (p *Planner) end(f *file, kind Kind, o model.Outcome) {
	p.report(kind, o)
	p.noteEnd(f, o)
	p.run.setUnderWay(f, false)
	p.run.open--
	p.run.active, p.run.ended, f.busy = p.now, true, false
	for d := range p.foldersAbove(f) {
		if o.Entry.Created.After(d.newest) {
			d.newest = o.Entry.Created
		}
		// It is no obstacle that every group has answered and none wants the file.
		if o.Err != nil && d.failure == nil && p.result(&o.Entry, p.wait) != unwanted && !p.opts.DryRun {
			d.failure = fmt.Errorf("%s was not published: %w", o.File.Local(), o.Err)
		}
	}
	p.forget(f)
	p.retire(f)
}

// unanswered returns the files that Kafka has and that lack a receipt, by path.
func (p *Planner) unanswered() []*file {
	files := slices.DeleteFunc(slices.Collect(maps.Values(p.run.awaited)), func(f *file) bool { return f.gone || f.job.entry.State != model.Sent })
	slices.SortFunc(files, func(a, b *file) int { return strings.Compare(a.job.file.Path, b.job.file.Path) })
	return files
}

func (p *Planner) remind() {
	if p.now.Sub(p.run.active) < remindEvery {
		return
	}
	p.run.active = p.now
	for _, s := range p.sites {
		if p.opts.Mirror && s.Live(p.now) && s.lacks > s.parked {
			p.log(slog.LevelInfo, "waiting for a site to apply the manifest", "site", s.Group, "reason", cmp.Or(p.whyLagging(s), "it is at work"))
		}
	}
	if left := p.unanswered(); len(left) > 0 {
		args := []any{"files", len(left), "first", left[0].job.file.Path}
		if groups := slices.Collect(p.missing(left[0].job.entry, p.wait)); len(groups) > 0 {
			args = append(args, "from", strings.Join(groups, ","))
		}
		p.log(slog.LevelWarn, "still waiting for receipts; `chunkline status` and `chunkline files PATH` show what the pipeline is waiting for", args...)
	}
}

// Stop ends a run early, and reports every file that has not ended. Nothing is owed afterwards.
func (p *Planner) Stop(now time.Time, cause error) {
	p.now, p.run.stopped = now, !p.Answered()
	for _, f := range p.unanswered() {
		e, from := f.job.entry, "any pipeline"
		if groups := slices.Collect(p.missing(e, p.wait)); len(groups) > 0 {
			from = "group " + strings.Join(groups, ", ")
		} else if groups := groupsThat(e, func(a model.Answer) bool { return a == model.Skipped }); len(groups) > 0 {
			from += " (left out by group " + strings.Join(groups, ", ") + ")"
		}
		p.end(f, Answer, model.Outcome{File: f.job.file, Entry: *e, Err: p.incomplete(e, fmt.Errorf("no receipt from %s: %w", from, cause))})
	}
	for _, f := range slices.SortedFunc(maps.Values(p.files), byKey) {
		switch {
		case f.gone, f.held:
		case f.unsent != nil && f.unsent.open:
			p.end(f, Result, model.Outcome{File: f.job.file, Err: fmt.Errorf("was still open for writing when the run ended: %w", cause)})
		default:
			p.end(f, Result, model.Outcome{File: f.job.file, Err: cause, Interrupted: true})
		}
	}
	for _, d := range p.holding {
		if d.failure == nil {
			d.failure = fmt.Errorf("the run ended before its turn: %w", cause)
		}
	}
	for _, d := range p.holding {
		p.refuse(d, d.failure)
	}
}
