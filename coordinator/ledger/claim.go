package ledger

import (
	"maps"
	"slices"

	"github.com/google/btree"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
)

const (
	maxClaim   = 256
	maxRemoval = 1000 // what one S3 request can delete
)

// nextTask returns the work that a path needs next. The order is the fence:
// a generation whose outcome is open is decided before any other is merged.
func nextTask(p *state.Path) (wire.Task_Kind, *state.Generation) {
	if first(p, func(g *state.Generation) bool { return live(g) && g.Ending != nil }) != nil {
		return wire.Task_KIND_LOOK, nil
	}
	if g := first(p, func(g *state.Generation) bool { return g.State == state.State_STATE_MERGING }); g != nil {
		return wire.Task_KIND_MERGE, g
	}
	if g := first(p, func(g *state.Generation) bool { return live(g) && hasLost(g) }); g != nil {
		return wire.Task_KIND_REFETCH, g
	}
	switch {
	case p.Replay:
		return wire.Task_KIND_LOOK, nil
	case p.Tidy || len(p.Aborts) > 0:
		return wire.Task_KIND_TIDY, nil
	}
	return wire.Task_KIND_UNSPECIFIED, nil
}

// schedule sets when the path's next task is due. A waiting task keeps its
// place in the queue.
func (l *Ledger) schedule(p *state.Path) {
	kind, _ := nextTask(p)
	switch {
	case p.Lease != nil:
		p.Due = 0
	case kind != wire.Task_KIND_UNSPECIFIED:
		if p.Due == 0 || p.Due > l.head.Clock {
			p.Due = max(l.head.Clock, p.NotBefore)
		}
	case len(p.Rechecks) > 0:
		p.Due = max(p.Rechecks[0], p.NotBefore)
	default:
		p.Due = 0
	}
}

func (l *Ledger) newLease(kind wire.Task_Kind, request uint64) *state.Lease {
	l.head.LastToken++
	return &state.Lease{Token: l.head.LastToken, Kind: kind, Worker: l.worker, Request: request, Duration: l.head.Settings.Lease}
}

// granted reports whether lease answered this very request.
func (l *Ledger) granted(lease *state.Lease, request uint64) bool {
	return lease != nil && lease.Worker == l.worker && lease.Request == request
}

func (l *Ledger) claim(op *wire.Claim) []*wire.Task {
	if tasks := l.claimed(op.Request); len(tasks) > 0 {
		return tasks
	}
	for range min(op.Most, maxClaim) {
		t, due := expired(l.queue(op.Refetch), l.head.Clock)
		switch {
		case !op.Refetch && l.removalDue(l.head.Clock):
			l.head.Remove.Lease = l.newLease(wire.Task_KIND_REMOVE, op.Request)
			l.head.Remove.Lease.Segments = int32(min(len(l.head.Garbage), maxRemoval))
		case !op.Refetch && choreDue(l.head.Sweep, l.head.Clock):
			l.head.Sweep.Lease = l.newLease(wire.Task_KIND_SWEEP, op.Request)
			l.head.Round++
		case due:
			l.grant(t.path, op.Request)
		}
	}
	return l.claimed(op.Request)
}

func (l *Ledger) queue(refetch bool) *btree.BTreeG[timer] {
	if refetch {
		return l.paths.refetches
	}
	return l.paths.due
}

// claimed returns the tasks that a request of the current worker was given.
func (l *Ledger) claimed(request uint64) []*wire.Task {
	var tasks []*wire.Task
	for _, chore := range l.chores() {
		if lease := chore.Lease; l.granted(lease, request) {
			task := newTask(lease)
			task.Segments = slices.Clone(l.head.Garbage[:lease.Segments])
			tasks = append(tasks, task)
		}
	}
	for _, token := range slices.Sorted(maps.Keys(l.paths.leases)) {
		if p := l.paths.leases[token]; l.granted(p.Lease, request) {
			tasks = append(tasks, pathTask(p))
		}
	}
	return tasks
}

func (l *Ledger) grant(name string, request uint64) {
	l.edit(name, func(p *state.Path) {
		kind, g := nextTask(p)
		if kind == wire.Task_KIND_UNSPECIFIED {
			kind = wire.Task_KIND_LOOK // a recheck
		}
		p.Lease = l.newLease(kind, request)
		p.Lease.Key = g.GetFile().GetKey()
		switch kind {
		case wire.Task_KIND_LOOK:
			p.Lease.Replay, p.Replay = p.Replay, false
			for len(p.Rechecks) > 0 && p.Rechecks[0] <= l.head.Clock {
				p.Lease.Recheck, p.Rechecks = true, p.Rechecks[1:]
			}
		case wire.Task_KIND_TIDY:
			p.Lease.Tidy, p.Tidy = p.Tidy, false
		}
	})
}

// hasWork reports whether a claim at the given clock would get a task.
func (l *Ledger) hasWork(clock int64, refetch bool) bool {
	_, due := expired(l.queue(refetch), clock)
	return due || !refetch && (l.removalDue(clock) || choreDue(l.head.Sweep, clock))
}

func (l *Ledger) chores() [2]*state.Chore { return [...]*state.Chore{l.head.Remove, l.head.Sweep} }

func choreDue(c *state.Chore, clock int64) bool { return c.Lease == nil && c.Due <= clock }

func (l *Ledger) removalDue(clock int64) bool {
	return len(l.head.Garbage) > 0 && choreDue(l.head.Remove, clock)
}

// expired returns the earliest timer, if it is set to at or before.
func expired(timers *btree.BTreeG[timer], at int64) (timer, bool) {
	t, ok := timers.Min()
	return t, ok && t.at <= at
}
