package engine

import (
	"context"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

const (
	maxTasks     = 32 // a merge from segments streams through small buffers
	claimSize    = 8  // so that other workers get a share
	maxRefetches = 2
	// drainGrace is how long a task may go on once the worker is stopping.
	drainGrace = 3 * time.Second
)

// lease is a task under way.
type lease struct {
	token  uint64
	slot   slot
	cancel context.CancelFunc
}

// slot is which limit a task counts against.
type slot int

const (
	slotTask slot = iota
	slotRefetch
	slotRun
	slotWhole // counts as a job that carries chunks
)

// claim keeps a request for work open for each kind of slot that has room.
func (e *Engine) claim() {
	if e.problems.store != "" || e.problems.directory != "" {
		return // another worker may do better
	}
	for s, room := range [...]int{slotTask: maxTasks, slotRefetch: maxRefetches, slotRun: e.MaxRuns} {
		for _, l := range e.leases {
			if l.slot == slot(s) {
				room--
			}
		}
		// A full disk pauses only briefly: smaller files may fit, and a fence frees space.
		if room <= 0 || e.claiming[s] || slot(s) == slotTask && e.now.Sub(e.fullAt) < maxDelay {
			continue
		}
		e.claiming[s] = true
		e.requests++
		claim := &wire.Claim{Request: e.requests, Most: int32(min(room, claimSize)), Refetch: slot(s) == slotRefetch, Runs: slot(s) == slotRun}
		e.Scheduler.Go(func() func() {
			result, _ := e.submit(e.ctx, &wire.Op{Kind: &wire.Op_Claim{Claim: claim}}) // fails only as the engine stops
			return func() {
				e.claiming[s] = false
				for _, task := range result.GetTasks() {
					e.perform(task, nil, func(*wire.View) {})
				}
			}
		})
	}
}

// perform carries out a task, and passes the ledger's last view of its
// generation, if any, to then. The file is in memory for a whole merge.
func (e *Engine) perform(task *wire.Task, memory *bundle, then func(*wire.View)) {
	ctx, cancel := context.WithCancel(e.ctx)
	l := &lease{token: task.Token, cancel: cancel}
	switch {
	case memory != nil:
		l.slot = slotWhole
	case task.Kind == wire.Task_KIND_REFETCH:
		l.slot = slotRefetch
	case task.Kind == wire.Task_KIND_RUN:
		l.slot = slotRun
	}
	if e.draining() {
		cancel()
	}
	e.leases = append(e.leases, l)
	e.Scheduler.Go(func() func() {
		view, err := e.carryOut(ctx, e.ctx, task, memory)
		return func() {
			if task.Kind == wire.Task_KIND_NOTIFY {
				e.note(&e.problems.events, "the events topic", err)
				e.notified = e.now
			}
			if storage.Full(err) {
				e.note(&e.problems.disk, waitingForSpace, err)
				e.fullAt = e.now
			}
			switch {
			case denied(err) && (task.Kind == wire.Task_KIND_MERGE || task.Kind == wire.Task_KIND_LOOK): // denied cleaning holds up no file
				e.note(&e.problems.permission, waitingForPermission, err)
				e.deniedAt = e.now
			case err == nil && task.Kind == wire.Task_KIND_MERGE:
				e.note(&e.problems.permission, waitingForPermission, nil)
			}
			cancel()
			e.leases = slices.DeleteFunc(e.leases, func(other *lease) bool { return other == l })
			then(view)
		}
	})
}

// Drain begins to stop: the engine takes no more work, finishes or hands back
// what it has, and commits.
func (e *Engine) Drain() {
	if !e.draining() {
		e.drainingSince = e.Scheduler.Now()
		e.busyAt = e.drainingSince
	}
}

// Drained reports whether the engine has nothing left to do after Drain.
func (e *Engine) Drained() bool { return e.drained }

func (e *Engine) draining() bool { return !e.drainingSince.IsZero() }

func (e *Engine) drain() {
	if e.now.Sub(e.drainingSince) >= drainGrace {
		for _, l := range e.leases {
			l.cancel()
		}
	}
	for _, f := range e.order {
		if !f.asking {
			e.ripe.chunks = append(e.ripe.chunks, f.take((*held).owed)...)
		}
	}
	e.flush()
	if e.carrying > 0 || len(e.leases) > 0 || e.claiming != [slotWhole]bool{} || len(e.ripe.chunks) > 0 {
		e.busyAt = e.now
		return
	}
	// Under a floor some offsets stay uncommitted, so one more try is enough.
	tried := e.commit.last.After(e.busyAt) && !e.commitFailed
	if e.commit.running || e.beat.running || len(e.uncommitted()) > 0 && !tried || e.saidGoodbye {
		return
	}
	e.saidGoodbye = true
	goodbye := &wire.Beat{Epoch: e.Terms.Epoch, Worker: e.Worker, Leaving: true}
	e.repeat(&e.beat, func() func() {
		_, _ = e.Coordinator.Heartbeat(e.ctx, goodbye) // else the leader forgets it within a lease
		return func() { e.drained = true }
	})
}
