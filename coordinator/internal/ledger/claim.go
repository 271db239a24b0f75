package ledger

import (
	"maps"
	"slices"

	"github.com/google/btree"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

const maxClaim = 256

// nextTask returns the work that a path needs next. The order is the fence:
// a generation whose outcome is open is decided before any other is merged.
func nextTask(p *state.Path) (wire.Task_Kind, *state.Generation) {
	if p.Newest(func(g *state.Generation) bool {
		return g.Live() && (g.Ending != nil || g.Behind && g.UnknownWrite != 0)
	}) != nil {
		return wire.Task_KIND_STAT, nil
	}
	// Of those that could be finished now the oldest goes first, since it is to be kept when the next replaces it.
	for _, g := range slices.Backward(p.Generations) {
		switch {
		case !hasItsTurn(g) || g.Held() || g.Deferred && g.State == state.Merging:
		case g.State == state.Merging:
			return wire.Task_KIND_MERGE, g
		case !g.Published && g.HasLostChunks() && inKafka(g):
			return wire.Task_KIND_RESTORE, g
		}
	}
	if g := p.Newest(func(g *state.Generation) bool { return hasItsTurn(g) && g.HasLostChunks() }); g != nil {
		return wire.Task_KIND_RESTORE, g
	}
	switch {
	case p.Replay || p.WantsSearch:
		return wire.Task_KIND_STAT, nil
	case p.Cleanup || len(p.Aborts) > 0:
		return wire.Task_KIND_CLEANUP, nil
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
		if due := mirrorDue(p); due != 0 {
			p.Due = min(p.Due, due)
		}
	default:
		p.Due = mirrorDue(p)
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
	if l.hasGranted(request{l.worker, op.Request}) {
		return l.claimed(op.Request)
	}
	for range min(op.Most, maxClaim) {
		switch maintenance, t, ok := l.nextWork(op, l.head.Clock); {
		case !ok:
			return l.claimed(op.Request)
		case maintenance != nil:
			l.grantMaintenance(maintenance, op.Request)
		case op.Runs:
			l.grantRun(uint64(t.number), op.Request)
		default:
			l.grant(t.path, op.Request)
		}
	}
	return l.claimed(op.Request)
}

// nextWork returns what a claim would get at the given clock: a maintenance task, or else
// the head of the claim's queue.
func (l *Ledger) nextWork(op *wire.Claim, clock int64) (maintenance *state.Maintenance, t timer, ok bool) {
	queue := l.paths.due
	switch {
	case clock < l.head.QuietUntil:
		return nil, t, false
	case op.Runs:
		queue = l.runs.due
	case op.Restore:
		queue = l.paths.restores
	default:
		maintenance = l.dueMaintenance(clock)
	}
	t, ok = expired(queue, clock)
	return maintenance, t, ok || maintenance != nil
}

func (l *Ledger) hasGranted(r request) bool {
	maintenanceTasks := l.maintenanceTasks()
	return l.paths.grants[r] > 0 || slices.ContainsFunc(maintenanceTasks[:], func(c *state.Maintenance) bool {
		return c.Lease != nil && request{c.Lease.Worker, c.Lease.Request} == r
	})
}

// claimed returns the tasks that a request of the current worker was given.
func (l *Ledger) claimed(number uint64) []*wire.Task {
	var tasks []*wire.Task
	for _, maintenance := range l.maintenanceTasks() {
		if l.granted(maintenance.Lease, number) {
			tasks = append(tasks, l.maintenanceTask(maintenance))
		}
	}
	if l.paths.grants[request{l.worker, number}] == 0 {
		return tasks
	}
	for _, token := range slices.Sorted(maps.Keys(l.runs.leased)) {
		if r := l.head.Runs[l.runs.leased[token]]; l.granted(r.Lease, number) {
			tasks = append(tasks, runTask(r))
		}
	}
	for _, token := range slices.Sorted(maps.Keys(l.paths.leases)) {
		if p := l.paths.leases[token]; l.granted(p.Lease, number) {
			tasks = append(tasks, l.pathTask(p))
		}
	}
	return tasks
}

func (l *Ledger) grant(name string, request uint64) {
	l.edit(name, func(p *state.Path) {
		kind, g := nextTask(p)
		if kind == wire.Task_KIND_UNSPECIFIED {
			kind = wire.Task_KIND_STAT // a recheck
			if mirrorDue(p) != 0 && (len(p.Rechecks) == 0 || p.Rechecks[0] > l.head.Clock) {
				kind = wire.Task_KIND_COMPARE
			}
		}
		p.Lease = l.newLease(kind, request)
		p.Lease.Key = g.GetFile().GetKey()
		switch kind {
		case wire.Task_KIND_STAT:
			p.Lease.Replay, p.Replay, p.Lease.Search = p.Replay, false, p.WantsSearch
			for len(p.Rechecks) > 0 && p.Rechecks[0] <= l.head.Clock {
				p.Lease.Recheck, p.Rechecks = true, p.Rechecks[1:]
			}
		case wire.Task_KIND_CLEANUP:
			p.Lease.Cleanup, p.Cleanup = p.Cleanup, false
		case wire.Task_KIND_COMPARE:
			l.grantCompare(p)
		}
	})
}

// expired returns the earliest timer, if it is set to at or before.
func expired(timers *btree.BTreeG[timer], at int64) (timer, bool) {
	t, ok := timers.Min()
	return t, ok && t.at <= at
}
