package ledger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

// A mirror's manifest is published like any file, but its event and its executors wait until it is applied. The
// manifest's path has the mirror's state, and under that path's lease a worker compares the tree with the manifest and
// changes what it can. It does so again whenever one of the mirror's files arrives or is removed, when a sender asks, when
// a worker starts, and hourly. removals.go removes what the manifest no longer lists.

const (
	compareEvery = int64(time.Hour)
	// unsettledEvery is the longest pause while the site may not have read all of the manifest's files.
	unsettledEvery = int64(time.Minute)
	// After promptCompares, the next one waits restFactor times as long as the last one took.
	promptCompares, restFactor = 3, 4
	// lostCompares is how often a manifest is found missing, in about a minute, before its mirror is forgotten.
	lostCompares = 8
	// maxComing bounds the files on their way that a task names. With more, nothing is wanted yet.
	maxComing = 1000
)

func (l *Ledger) isManifest(p *state.Path) bool { return l.v4() && chunk.IsManifest(p.Name) }

// manifestOf returns the manifest that a path's mirror is compared with, or nil.
func manifestOf(p *state.Path) *state.Generation {
	if g := p.Current(); p.Mirror != nil && g.GetState() == state.Published {
		return g
	}
	return nil
}

// beginMirror takes in that a manifest has been published, or restored.
func (l *Ledger) beginMirror(p *state.Path, g *state.Generation) {
	if old := p.Mirror; !sameKey(old.GetManifest(), g.File.Key) {
		p.Mirror = &state.Mirror{Manifest: copyFile(g.File).Key, Applied: old.GetApplied(), Baseline: old.GetBaseline(), Cleared: old.GetCleared(), Takes: old.GetTakes()}
	}
	p.Mirror.Standing = wire.Pending
	l.site().MirrorChanges++
	askMirror(p.Mirror)
}

// askMirror has a mirror compared at once, and its event follow.
func askMirror(m *state.Mirror) { m.Asked, m.Stirred, m.NotBefore, m.Compares = true, true, 0, 0 }

// mirrorDue returns when a path's mirror is next compared, or 0.
func mirrorDue(p *state.Path) int64 {
	switch m := p.Mirror; {
	case manifestOf(p) == nil:
		return 0
	case m.Stirred:
		return max(1, m.NotBefore, p.NotBefore)
	default:
		return max(m.Due, p.NotBefore)
	}
}

// mirrorOf returns the path with the state of the mirror that g is a file of, if g is no later than its manifest.
func (l *Ledger) mirrorOf(g *state.Generation) *state.Path {
	p := l.paths.mirrors[g.File.Lineage]
	if p == nil || g.File.Key.Created.AsTime().After(p.Mirror.Manifest.Created.AsTime()) {
		return nil
	}
	return p
}

// stir has a mirror compared again, which makes what it has wanted so far out of date. p may be nil.
func (l *Ledger) stir(p *state.Path) {
	if p == nil {
		return
	}
	if m := p.Mirror; len(m.Wanted) > 0 {
		m.Wanted = nil
		l.site().MirrorChanges++
	}
	if !p.Mirror.Stirred {
		p.Mirror.Stirred, l.woken[p.Name] = true, true
	}
}

// stirAll has every mirror compared, since anything may have happened to the destination while no worker ran.
func (l *Ledger) stirAll() {
	for _, p := range l.paths.mirrors {
		l.stir(p)
	}
}

func (l *Ledger) grantCompare(p *state.Path) {
	m := p.Mirror
	if m.Stirred {
		m.Idle = 0
	}
	m.Unread = slices.DeleteFunc(m.Unread, l.reached)
	m.Settled = m.Ended && len(m.Unread) == 0
	m.Answering, m.Asked, m.Stirred, m.Began = m.Answering || m.Asked, false, false, l.head.Clock
}

func (l *Ledger) planCompare(p *state.Path, task *wire.Task) {
	m, g := p.Mirror, manifestOf(p)
	if g == nil {
		task.Kind = wire.Task_KIND_UNSPECIFIED
		return
	}
	task.File = copyFile(g.File)
	task.Compare = &wire.Compare{Passed: m.Passed, ListEnds: !m.Ended, Repaired: m.Repaired}
	if b := m.Baseline; b != nil {
		task.Compare.Baseline = &wire.Baseline{Settings: b.Settings, Created: b.Created, Files: b.Files, Since: b.Since}
	}
	if m.Settled {
		task.Compare.Coming, task.Compare.Settled = l.coming(mirrorID(p))
	}
}

func mirrorID(p *state.Path) string {
	prefix, _ := chunk.MirrorOf(p.Name)
	return chunk.MirrorID(prefix)
}

// coming returns the paths at which files of a mirror are on their way, unless there are too many.
func (l *Ledger) coming(id string) (paths []string, all bool) {
	for name, p := range l.paths.active {
		if p.Newest(func(g *state.Generation) bool {
			return g.Live() && g.File.Lineage == id && (inKafka(g) || g.StallReason == "" && l.head.IdleClock-g.Progress < l.stuckAfter())
		}) == nil {
			continue
		}
		if paths = append(paths, name); len(paths) > maxComing {
			return nil, false
		}
	}
	slices.Sort(paths)
	return paths, true
}

// compared takes in what a worker has found and done.
func (l *Ledger) compared(p *state.Path, lease *state.Lease, manifest *wire.Key, c *wire.Compared) {
	m, g := p.Mirror, manifestOf(p)
	if resetBackoff(p); g == nil || lease.Kind != wire.Task_KIND_COMPARE || !sameKey(manifest, m.Manifest) {
		return
	}
	was, standing, why := m.Standing, c.Standing, c.Reason
	if standing == wire.Pending && m.RemovalFailure != "" {
		standing, why = wire.Refused, m.RemovalFailure
	} else if standing == wire.Overtaken && m.Announced { // it was whole once
		standing = wire.Applied
	}
	var wanted wire.Ranges
	if c.Cleared || m.Cleared {
		l.woken[p.Name], m.Unblocked = true, true
	} else if !m.Stirred {
		wanted = wire.Ranges(nil).Union(c.Wanted)
	}
	if standing != was || why != m.Reason || c.Lacks != m.Lacks || len(wanted)+len(m.Wanted) > 0 {
		l.site().MirrorChanges++
	}
	changed := standing != was || why != m.Reason
	m.Standing, m.Reason, m.Lacks, m.Wanted, m.Round, m.Takes = standing, why, c.Lacks, wanted, lease.Token, c.Takes
	m.Passed, m.Cleared, m.RemovalFailure, m.Baseline = m.Passed || c.Passed, c.Cleared, "", cmp.Or(c.Baseline, m.Baseline)
	m.Repaired = m.Announced && (c.Lacks > 0 || m.Repaired && c.Standing != wire.Applied)
	if !m.Ended && standing != wire.Lost && (len(c.Ends) > 0 || c.Baseline != nil) {
		m.Ended, m.Unread = true, c.Ends
	}
	l.pace(m)
	if standing != wire.Pending && (m.Answering || changed && (standing != wire.Applied || !m.Announced)) {
		l.announceMirror(p, g)
	}
	if standing == wire.Lost && m.Idle > lostCompares && !m.Stirred { // an operator has retired it by removing its manifest
		p.Mirror = nil
		l.site().MirrorChanges++
	}
}

// pace sets when a mirror is next compared.
func (l *Ledger) pace(m *state.Mirror) {
	rest := l.head.Clock - m.Began
	if m.Compares++; m.Compares > promptCompares {
		rest *= restFactor
	}
	pause := compareEvery
	if m.Standing != wire.Applied && m.Standing != wire.Overtaken {
		if pause = min(firstBackoff<<min(m.Idle, 16), compareEvery); !m.Settled && m.Lacks > 0 {
			pause = min(pause, unsettledEvery)
		}
		m.Idle++
	}
	if m.Due = l.head.Clock + max(pause, rest); !m.Asked {
		m.NotBefore = l.head.Clock + rest
	}
}

// announceMirror queues the event that says how a manifest stands, and the executors when it is first applied.
func (l *Ledger) announceMirror(p *state.Path, g *state.Generation) {
	m, kind, described := p.Mirror, event.TypeFailed, l.describe(p, g)
	prefix, _ := chunk.MirrorOf(p.Name)
	described.Site, described.Resend, described.Updated = l.siteOf(g), g.File.Resend, instant(l.head.Time)
	described.State, described.Reason, described.Resendable = event.Failed, m.Reason, m.Standing == wire.Lost
	described.URL = strings.TrimSuffix(l.head.Pipeline.GetDest()+"/"+prefix, "/")
	switch m.Answering = false; m.Standing {
	case wire.Applied:
		kind, described.State = event.TypeApplied, event.Published
	case wire.Overtaken:
		kind, described.State, described.Reason = event.TypeSuperseded, event.Superseded, reason.Overtaken
	}
	e := l.newEvent(kind, described, g.File.Encrypted)
	e.Event.ReplyTo = g.File.ReplyTo
	if l.queueEvent(e); m.Standing == wire.Applied && !m.Announced {
		m.Announced, m.Applied = true, copyFile(g.File).Key
		l.runExecutors(e)
	}
}

// checkMirror schedules an active path's mirror anew, and gives the files that something has been in the way of another try.
func (l *Ledger) checkMirror(p *state.Path) {
	if p.Mirror == nil {
		return
	}
	var blocked []string
	id := mirrorID(p)
	if prefix, _ := chunk.MirrorOf(p.Name); p.Mirror.Unblocked {
		l.paths.scan(prefix, "", func(r *row) bool {
			if r.state == state.Failed || l.paths.active[r.name].GetFailures() > 0 {
				blocked = append(blocked, r.name)
			}
			return true
		})
	}
	l.edit(p.Name, func(p *state.Path) { p.Mirror.Unblocked = false })
	for _, name := range blocked {
		l.edit(name, func(p *state.Path) {
			switch g := p.Generations[0]; {
			case g.File.Lineage != id || g.File.Removal:
			case g.Live():
				resetBackoff(p)
				p.Due = 0
			case !g.Closed() && inKafka(g):
				l.reopen(p, g)
			}
		})
	}
}
