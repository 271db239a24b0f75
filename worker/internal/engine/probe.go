package engine

import (
	"errors"
	"time"
)

var errHung = errors.New("its file system does not answer")

func (e *Engine) probeInterval(problem string) time.Duration {
	if problem != "" {
		return maxDelay
	}
	return e.leaseTime()
}

// probeStore finds an outage of the store, and its end, with or without work.
func (e *Engine) probeStore() {
	if !e.probe.due(e.now, e.probeInterval(e.problems.store)) {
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

// probeDirectory is probeStore for a directory, whose calls have no time-out.
func (e *Engine) probeDirectory() {
	switch {
	case e.Directory == nil:
	case e.hung():
		e.note(&e.problems.directory, "the directory", errHung)
	case e.reach.due(e.now, e.probeInterval(e.problems.directory)):
		e.repeat(&e.reach, func() func() {
			err := e.Directory.Probe(e.ctx)
			return func() { e.note(&e.problems.directory, "the directory", err) }
		})
	}
}

func (e *Engine) hung() bool { return e.reach.running && e.now.Sub(e.reach.last) > e.leaseTime() }
