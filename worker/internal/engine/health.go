package engine

import (
	"cmp"
	"slices"
)

// problems holds, for each thing that a worker depends on, why it does not work.
type problems struct {
	coordinator, kafka, store, staging, directory, disk, permission, letters, events string
}

const (
	waitingForSpace      = "space in the directory"
	waitingForPermission = "permission at the destination"
)

// Problems returns what keeps the worker from working.
func (e *Engine) Problems() []string {
	p := e.problems
	return slices.DeleteFunc([]string{p.coordinator, p.kafka, cmp.Or(p.store, p.staging), p.directory, p.disk, p.permission, p.letters, p.events}, func(s string) bool { return s == "" })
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

// Lag is the consumer lag: the number of records past the committed offset.
func (r Reading) Lag() int64 { return max(0, r.End-r.Committed) }

func (p *partition) reading() Reading {
	return Reading{p.Partition, p.next, max(p.began, p.committed), p.end}
}

// Stats returns the engine's figures.
func (e *Engine) Stats() Stats {
	s := Stats{Staged: e.staged, Memory: e.Memory(), Tasks: len(e.leases)}
	for _, p := range e.partitions {
		s.Readings = append(s.Readings, p.reading())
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
