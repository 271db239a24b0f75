package engine

import (
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
)

func (e *Engine) leaseTime() time.Duration { return time.Duration(e.terms.Load().Lease) }

func (e *Engine) heartbeat() {
	if !e.beat.due(e.now, min(time.Second, e.leaseTime()/5)) || e.saidGoodbye {
		return
	}
	if e.now.Sub(e.notified) > 2*e.leaseTime() {
		e.note(&e.problems.events, "the events topic", nil) // whoever tries now will tell
	}
	if e.now.Sub(e.fullAt) > 2*e.leaseTime() { // no setback is longer than a lease
		e.note(&e.problems.disk, waitingForSpace, nil)
	}
	if e.now.Sub(e.deniedAt) > 2*e.leaseTime() {
		e.note(&e.problems.permission, waitingForPermission, nil)
	}
	beat := &wire.Beat{Epoch: e.Terms.Epoch, Worker: e.Worker, Partitions: int32(e.all), Bytes: e.staged.Parts + e.staged.Segments + e.staged.Whole}
	beat.Warnings, beat.Store = e.Warnings, e.Store
	beat.Problems = slices.DeleteFunc(e.Problems(), func(s string) bool { return s == e.problems.coordinator })
	for _, l := range e.leases {
		// A call into a hung mount cannot be cancelled, so its lease has to lapse.
		if !e.hung() || l.slot == slotRun {
			beat.Tokens = append(beat.Tokens, l.token)
		}
	}
	for _, p := range e.partitions {
		beat.Readings = append(beat.Readings, &wire.Beat_Reading{
			Topic: p.Topic, Partition: p.Number, Lag: p.reading().Lag(), CaughtUp: e.now.Sub(p.atEnd) < e.leaseTime(),
		})
	}
	e.repeat(&e.beat, func() func() {
		reply, err := e.Coordinator.Heartbeat(e.ctx, beat)
		return func() {
			e.note(&e.problems.coordinator, "the coordinators", err)
			if err != nil {
				return
			}
			if reply.Terms.GetEpoch() != e.Terms.Epoch {
				e.stop(wire.ErrNewEpoch)
				return
			}
			e.terms.Store(reply.Terms)
			for _, l := range e.leases {
				if slices.Contains(reply.Lost, l.token) {
					l.cancel()
				}
			}
		}
	})
}
