package plan

import (
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/roster"
)

const (
	beatEvery = time.Minute
	// beatDelay lets the changes that a heartbeat is to report share one.
	beatDelay = time.Second
)

// beatSoon brings the next heartbeat forward, since a site is waiting to hear that its gaps are made good.
func (p *Planner) beatSoon() {
	if soon := p.now.Add(beatDelay); soon.Before(p.nextBeat) {
		p.nextBeat = soon
	}
}

// beat has a watcher send a heartbeat if one is due.
func (p *Planner) beat() {
	if p.opts.Once || p.scans == 0 || p.now.Before(p.nextBeat) {
		return
	}
	if p.out.Beat = p.heartbeat(beatEvery); p.out.Beat != nil {
		if p.nextBeat = p.now.Add(beatEvery); p.repays && !p.compared() {
			p.nextBeat = p.now.Add(moment)
		}
	}
}

// LastBeat returns the heartbeat with which a sender says that it stops, or nil if it sends none.
func (p *Planner) LastBeat(now time.Time) *chunk.Heartbeat {
	if p.now = now; p.opts.Skip == SkipNothing {
		return nil
	}
	return p.heartbeat(0)
}

// heartbeat returns nil while no site is on the roster. The pipelines may then be of a release that knows no
// heartbeats, and would make dead letters of them.
func (p *Planner) heartbeat(next time.Duration) *chunk.Heartbeat {
	if p.access != roster.Read || !slices.ContainsFunc(p.sites, p.reaches) {
		return nil
	}
	backlog := p.Backlog()
	h := &chunk.Heartbeat{Time: p.now.UTC(), Interval: int64(next / time.Second), Backlog: int64(backlog.Files), BacklogBytes: backlog.Bytes}
	for _, s := range p.sites {
		owed := s.owed
		if p.opts.Once { // which does not compare every file with a gap that appears while it runs
			owed = s.lacks + s.owedOutside
		}
		if p.repays && p.compared() && p.reaches(s) && !s.late && len(h.Sites) < chunk.MaxSites {
			h.Sites = append(h.Sites, chunk.Debt{Site: s.Site, Checkpoint: s.Checkpoint, Owed: int64(owed)})
		}
	}
	return h
}

// compared reports whether every file has been compared with the roster as it is now.
func (p *Planner) compared() bool {
	if p.opts.Once {
		return p.Answered() && !p.run.stopped
	}
	return p.scans > 0 && len(p.inspecting) == 0 && !p.timers.first.due(p.now) && !p.timers.rest.due(p.now)
}
