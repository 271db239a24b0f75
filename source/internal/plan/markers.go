package plan

import (
	"fmt"
	"iter"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"chunkline/source/internal/model"
)

// A marker goes only if a fresh listing of its directory finds every other file there and below published.
// Otherwise it waits for the files that were not, and the directory is then listed again. A watcher waits for as
// long as that takes. A run refuses the marker if a file has failed, or if the directory keeps changing.
const (
	checkBlockerEvery = 250 * time.Millisecond
	// longHold is how long one file may hold a marker back in the ordinary way before that is logged.
	longHold = 10 * time.Second
	// maxListings bounds how often a run finds new or changed files in a marker's directory before it gives up.
	maxListings = 3
)

// folder is a directory whose markers wait. In a run several roots may share one, as they do at the destination.
type folder struct {
	dir      string
	markers  []*file
	blockers []*file   // that held the markers back when last seen, and may still do so
	newest   time.Time // of the generations that the markers follow
	free     bool      // a listing has found no obstacle since the last Tick
	listings int
	failure  error // in a run, the first of its files'

	blocker        *file // the one that holds the markers back now
	reason         string
	since, checked time.Time // when that became the blocker, and when it was last inspected
	logged, warned bool      // of that one
}

// dirOf returns a file's directory below its root, which is "." at the top.
func dirOf(local model.File) string {
	if local.Root == "" {
		return "."
	}
	return model.Parent(local.Name)
}

// follows reports whether a directory's markers wait for a file in it or below. They do not wait for each other.
func follows(dir string, local model.File, isMarker bool) bool {
	return !isMarker || dirOf(local) != dir
}

func (p *Planner) folder(dir string) *folder {
	if p.folders[dir] == nil {
		p.folders[dir] = &folder{dir: dir}
	}
	return p.folders[dir]
}

// foldersAbove yields the folders whose markers follow one of a run's files, the innermost first.
func (p *Planner) foldersAbove(f *file) iter.Seq[*folder] {
	return func(yield func(*folder) bool) {
		for dir := dirOf(f.job.file); p.opts.Markers; dir = model.Parent(dir) {
			if follows(dir, f.job.file, f.marker) && !yield(p.folder(dir)) || dir == "." {
				return
			}
		}
	}
}

// passesFolder reports whether a marker that is due may go, and then completes local. If not, it is held.
func (p *Planner) passesFolder(f *file, local *model.File) bool {
	if p.opts.Once { // which holds a marker from the start
		return true
	}
	d := p.folders[dirOf(*local)]
	if d == nil || !d.free {
		p.hold(f)
		return false
	}
	local.Marker, local.Follows = true, d.newest
	return true
}

func (p *Planner) hold(f *file) {
	d := p.folder(dirOf(p.describe(f)))
	if f.held = true; !slices.Contains(d.markers, f) {
		if len(d.markers) == 0 {
			p.holding = append(p.holding, d)
		}
		d.markers, d.blocker = append(d.markers, f), nil
	}
}

// sortFolders puts the inner folders of a run first, which is the order in which a dry run lists their markers.
func (p *Planner) sortFolders() {
	depth := func(d *folder) int { return strings.Count(path.Join(d.dir, "marker"), "/") }
	slices.SortStableFunc(p.holding, func(a, b *folder) int { return depth(b) - depth(a) })
}

// checkFolders has each folder listed whose known obstacles are gone. A run must first have found all its files.
func (p *Planner) checkFolders() {
	if p.opts.Once && p.scans == 0 {
		return
	}
	p.holding = slices.DeleteFunc(p.holding, func(d *folder) bool {
		d.markers, d.free = slices.DeleteFunc(d.markers, func(f *file) bool { return !f.held }), false
		if len(d.markers) == 0 && !p.opts.Once {
			delete(p.folders, d.dir)
		}
		return len(d.markers) == 0
	})
	for _, d := range p.holding {
		switch {
		case p.isBlocked(d):
		case d.failure != nil:
			p.refuse(d, d.failure)
		case p.opts.DryRun:
			p.releaseMarkers(d)
			return // one at a time, to keep their order
		default:
			p.out.List = append(p.out.List, d.dir)
		}
	}
}

// isBlocked drops the files that no longer hold a folder's markers back, up to the first that does.
func (p *Planner) isBlocked(d *folder) bool {
	for ; len(d.blockers) > 0; d.blockers = d.blockers[1:] {
		f := d.blockers[0]
		reason, stuck := p.obstacle(f)
		if reason == "" {
			continue
		}
		p.logHold(d, f, reason, stuck)
		// A marker that is held too is looked at when its own folder lets it go.
		if !p.opts.Once && !f.held && p.now.Sub(d.checked) >= checkBlockerEvery {
			if d.checked = p.now; f.writer {
				p.inspect(f, closely)
			}
			p.inspect(f, stat)
		}
		return true
	}
	return false
}

// obstacle says why a file, as last seen, holds a marker back, or returns "". stuck means that waiting will
// probably not help.
func (p *Planner) obstacle(f *file) (reason string, stuck bool) {
	switch u := f.unsent; {
	case f.gone:
		return "", false
	case f.busy:
		return "is being sent or verified", false
	case f.held:
		return "is a marker that is held back too", false
	case u != nil && u.open:
		return "is still open for writing", true
	case u != nil && u.restless:
		return "is still being written", false
	case f.standing == pending:
		return "is waiting to be sent", false
	case f.standing == unsendable:
		return "cannot be sent: " + f.problem, true
	case f.standing == awaiting && f.refused:
		return "was not published", true
	case f.standing == awaiting:
		return "has no receipt yet", false
	case f.unsettled && !p.atRest(f):
		return "is still being written", false
	case f.writer && !f.invisible:
		return "is still open for writing", true
	}
	return "", false
}

// logHold names the first file that holds a watcher's markers back, and each later one that is stuck or takes long.
func (p *Planner) logHold(d *folder, f *file, reason string, stuck bool) {
	first, level := d.blocker == nil, slog.LevelInfo
	if d.reason = reason; d.blocker != f {
		d.blocker, d.since, d.logged, d.warned = f, p.now, false, false
	}
	switch {
	case p.opts.DryRun, p.opts.Once && !first:
		return
	case stuck && !d.warned:
		level, d.warned = slog.LevelWarn, true
	case d.logged, !first && p.now.Sub(d.since) < longHold:
		return
	}
	d.logged = true
	for _, marker := range d.markers {
		if p.opts.Once {
			p.log(slog.LevelInfo, "the marker waits until the rest of its directory is published", "marker", p.local(marker))
		} else {
			p.log(level, "the marker is held back", "marker", p.local(marker), "file", p.local(f), "reason", "the file "+reason)
		}
	}
}

// Listed answers a List. For a watcher, newest is the latest creation time among the journal's entries in that
// directory and below, less its own markers. That includes the files which were removed after their receipts.
func (p *Planner) Listed(now time.Time, dir string, found []model.Observation, newest time.Time) {
	p.now = now
	d := p.folders[dir]
	found = slices.DeleteFunc(found, func(o model.Observation) bool { return !follows(dir, o.File, o.IsMarker) })
	if p.opts.Once {
		p.listedOnce(d, found)
		return
	}
	var others []*file // which come after the stuck ones
	for _, o := range found {
		if f, changed := p.observe(o); changed {
			p.inspect(f, decide)
		} else if f != nil && o.Writers == model.WritersOpen {
			f.writer, f.invisible = true, false
		}
		f := p.files[o.File.Name]
		if reason, stuck := p.obstacle(f); stuck {
			d.blockers = append(d.blockers, f)
		} else if reason != "" {
			others = append(others, f)
		}
	}
	if d.blockers, d.newest = append(d.blockers, others...), newest; len(d.blockers) == 0 {
		p.releaseMarkers(d)
	}
}

// listedOnce has a run send the files that are not as it has seen them, before the markers.
func (p *Planner) listedOnce(d *folder, found []model.Observation) {
	var late []model.Observation
	for _, o := range found {
		switch f := p.files[p.keyOf(o.File)]; {
		case o.File.Root == "" && model.IsNotExist(o.Err): // it has been removed since its receipt
		case o.Err != nil:
			p.refuse(d, fmt.Errorf("%s cannot be sent: %w", o.File.Local(), o.Err))
			return
		case f != nil && f.busy && f.version != o.File.Version:
			p.refuse(d, fmt.Errorf("%s has changed while it was being sent", o.File.Local()))
			return
		case f == nil || f.gone && f.version != o.File.Version:
			late = append(late, o)
		case o.Writers == model.WritersOpen:
			p.refuse(d, fmt.Errorf("%s is still open for writing", o.File.Local()))
			return
		}
	}
	switch d.listings++; {
	case len(late) == 0:
		p.releaseMarkers(d)
	case d.listings > maxListings:
		p.refuse(d, fmt.Errorf("its directory is still being written, last at %s", late[0].File.Local()))
	default:
		p.log(slog.LevelInfo, "files have changed in the marker's directory, and are sent first",
			"marker", p.local(d.markers[0]), "files", len(late), "first", late[0].File.Local())
		for _, o := range late {
			if old := p.files[p.keyOf(o.File)]; old != nil {
				p.clearDebts(old)
				p.run.follow(old, nil)
				delete(p.files, old.key)
			}
			p.takeUp(o)
		}
	}
}

// releaseMarkers has a folder's markers inspected, and so sent. The listing holds until the next Tick.
func (p *Planner) releaseMarkers(d *folder) {
	d.free = true
	for _, f := range d.markers {
		if !f.held {
			continue
		}
		if f.held = false; f.job != nil {
			f.job.file.Marker, f.job.file.Follows = true, d.newest
		}
		p.inspect(f, closely)
	}
}

func (p *Planner) refuse(d *folder, reason error) {
	for _, f := range d.markers {
		if f.held {
			p.end(f, Result, model.Outcome{File: f.job.file, Err: fmt.Errorf("the marker is held back, because %w", reason)})
		}
	}
}
