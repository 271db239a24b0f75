package ledger

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

const (
	maxRemoval = 1000 // what one S3 request can delete
	maxEvents  = 500
)

// maintenanceTasks are the tasks that belong to no path. Each has one holder at a time,
// which also keeps events in order.
func (l *Ledger) maintenanceTasks() [3]*state.Maintenance {
	return [...]*state.Maintenance{l.head.Notify, l.head.Remove, l.head.Sweep}
}

// dueMaintenance returns a maintenance task that can be leased at the given clock, or nil.
func (l *Ledger) dueMaintenance(clock int64) *state.Maintenance {
	for _, c := range l.maintenanceTasks() {
		idle := c == l.head.Notify && len(l.head.Events) == 0 || c == l.head.Remove && len(l.head.Garbage) == 0
		if !idle && c.Lease == nil && c.Due <= clock {
			return c
		}
	}
	return nil
}

func (l *Ledger) grantMaintenance(c *state.Maintenance, request uint64) {
	switch c {
	case l.head.Notify:
		c.Lease = l.newLease(wire.Task_KIND_NOTIFY, request)
		c.Lease.Count = int32(min(len(l.head.Events), maxEvents))
	case l.head.Remove:
		c.Lease = l.newLease(wire.Task_KIND_REMOVE, request)
		c.Lease.Count = int32(min(len(l.head.Garbage), maxRemoval))
	default:
		c.Lease = l.newLease(wire.Task_KIND_SWEEP, request)
		l.head.Round++
	}
}

func (l *Ledger) maintenanceTask(c *state.Maintenance) *wire.Task {
	task := newTask(c.Lease)
	if c == l.head.Sweep && l.v4() && l.head.PruneDue <= l.head.Clock {
		task.Keeping = l.keeping()
	}
	if c != l.head.Notify {
		task.Segments = slices.Clone(l.head.Garbage[:c.Lease.Count])
		return task
	}
	for _, e := range l.head.Events[:c.Lease.Count] {
		task.Events = append(task.Events, e.Event) // which never changes
	}
	return task
}

func (l *Ledger) finishMaintenance(op *wire.Finish) {
	for _, c := range l.maintenanceTasks() {
		lease := c.Lease
		if lease == nil || lease.Token != op.Token {
			continue
		}
		c.Lease = nil
		switch {
		case c == l.head.Sweep:
			// Even after a failure: each sweep moves the cut-off.
			c.Due = l.head.Clock + l.leases(sweepLeases)
			l.pruned(op.Versions)
		case op.GetTaskError() != nil:
			c.Due = l.head.Clock + l.leases(1)/4
		case op.GetDone() == nil:
		case c == l.head.Notify:
			for _, e := range l.head.Events[:lease.Count] {
				l.holdOffsets(e, -1)
			}
			clear(l.head.Events[:lease.Count])
			l.head.Events = l.head.Events[lease.Count:]
		default:
			for _, name := range l.head.Garbage[:lease.Count] {
				delete(l.segments, name)
			}
			l.head.Garbage = slices.Delete(l.head.Garbage, 0, int(lease.Count))
		}
	}
}
