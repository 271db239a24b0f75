package engine

import "errors"

var errHung = errors.New("its file system does not answer")

// probeDirectory is probeStore for a directory, whose calls have no time-out.
func (e *Engine) probeDirectory() {
	interval := e.leaseTime()
	if e.problems.directory != "" {
		interval = maxDelay
	}
	switch {
	case e.Directory == nil:
	case e.hung():
		e.note(&e.problems.directory, "the directory", errHung)
	case e.reach.due(e.now, interval):
		e.repeat(&e.reach, func() func() {
			err := e.Directory.Probe(e.ctx)
			return func() { e.note(&e.problems.directory, "the directory", err) }
		})
	}
}

func (e *Engine) hung() bool { return e.reach.running && e.now.Sub(e.reach.last) > e.leaseTime() }
