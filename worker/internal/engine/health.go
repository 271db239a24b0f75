package engine

import (
	"cmp"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
)

// problems holds, for each thing that a worker depends on, why it does not work.
type problems struct {
	coordinator, kafka, store, staging, directory, disk, letters, events string
}

const waitingForSpace = "space in the directory"

// Problems returns what keeps the worker from working.
func (e *Engine) Problems() []string {
	p := e.problems
	return slices.DeleteFunc([]string{p.coordinator, p.kafka, cmp.Or(p.store, p.staging), p.directory, p.disk, p.letters, p.events}, func(s string) bool { return s == "" })
}

// Staged is the bytes that have reached the store, by the way they took.
type Staged struct{ Parts, Segments, Whole int64 }

// Stats is an engine's figures at one moment.
type Stats struct {
	Staged   Staged
	Memory   int64
	Tasks    int
	Readings []Reading
}

// Reading is how far a partition has been read.
type Reading struct {
	Partition
	Next, Committed, End int64
}

// Stats returns the engine's figures.
func (e *Engine) Stats() Stats {
	s := Stats{Staged: e.staged, Memory: e.Memory(), Tasks: len(e.leases)}
	for _, p := range e.partitions {
		s.Readings = append(s.Readings, Reading{p.Partition, p.next, max(p.began, p.committed), p.end})
	}
	return s
}

// note records whether something works, and logs when that changes.
func (e *Engine) note(problem *string, what string, err error) {
	switch {
	case e.Err() != nil:
	case err != nil:
		if *problem == "" {
			e.Log.Warn("waiting for "+what, "error", err)
		}
		*problem = what + ": " + reason(err)
	case *problem != "":
		e.Log.Info("no longer waiting for " + what)
		*problem = ""
	}
}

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
	beat := &wire.Beat{Epoch: e.Terms.Epoch, Worker: e.Worker, Partitions: int32(e.all), Bytes: e.staged.Parts + e.staged.Segments + e.staged.Whole}
	beat.Problems = slices.DeleteFunc(e.Problems(), func(s string) bool { return s == e.problems.coordinator })
	for _, l := range e.leases {
		// A call into a hung mount cannot be cancelled, so its lease has to lapse.
		if !e.hung() || l.slot == slotRun {
			beat.Tokens = append(beat.Tokens, l.token)
		}
	}
	for _, p := range e.partitions {
		beat.Readings = append(beat.Readings, &wire.Beat_Reading{
			Topic: p.Topic, Partition: p.Number, Lag: p.lag(), CaughtUp: e.now.Sub(p.atEnd) < e.leaseTime(),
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

// probeStore finds an outage of the store, and its end, with or without work.
func (e *Engine) probeStore() {
	interval := e.leaseTime()
	if e.problems.store != "" {
		interval = maxDelay
	}
	if !e.probe.due(e.now, interval) {
		return
	}
	e.repeat(&e.probe, func() func() {
		err := e.retry(e.ctx, func() error {
			if e.Destination != nil {
				if err := e.Destination.Probe(e.ctx); err != nil {
					return err
				}
			}
			return e.Staging.Probe(e.ctx)
		})
		return func() { e.note(&e.problems.store, "the store", err) }
	})
}
