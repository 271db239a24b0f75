// Package job is how the stager and the task runner reach the world.
//
// Both make their decisions on one event loop, and never block on it. Whatever must
// wait runs as a job, which touches none of their state and hands its result back to
// the loop. Time, concurrency and I/O all come through interfaces, so the same code
// runs on goroutines in production and, step by step from a seed, in the simulator.
package job

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

// Tick is how often the loop takes a step when nothing happens.
const Tick = 250 * time.Millisecond

// Scheduler is the only source of time and of concurrency.
type Scheduler interface {
	Now() time.Time
	// Sleep is for jobs. It fails only if ctx ends.
	Sleep(ctx context.Context, d time.Duration) error
	// Go runs job beside the loop, and then the function that job returns on the
	// loop. A job may block only in Sleep and in calls to Kafka, the coordinator,
	// the stores and the executors.
	Go(job func() (then func()))
}

// Coordinator is the connection to the ledger. In production an op goes through api.Link
// to the leader (coordinator/workers.go), and through Raft to Ledger.Apply.
type Coordinator interface {
	// Submit fails permanently with wire.ErrNewEpoch or a *wire.Refusal. After any
	// other error op may have been applied, or may yet be.
	Submit(ctx context.Context, op *wire.Op) (*wire.Result, error)
	Heartbeat(ctx context.Context, beat *wire.Beat) (*wire.BeatReply, error)
}

// Env is what jobs may use. All of it is safe for concurrent use.
type Env struct {
	// Worker is unique to this session of this worker.
	Worker string

	Scheduler
	Coordinator Coordinator
	Staging     storage.Staging
	Dest        storage.Target
	Log         *slog.Logger
	// Overlap is how many reads of the destination one job may have under way. Above 1, each takes a goroutine.
	Overlap int

	// Ctx ends when the session does, which Stop brings about. Start sets both.
	Ctx  context.Context
	Stop context.CancelCauseFunc

	terms              atomic.Pointer[wire.Terms]
	segments, requests atomic.Uint64
}

// Start begins a session under the terms that the ledger gave on joining.
func (e *Env) Start(ctx context.Context, terms *wire.Terms) {
	e.Ctx, e.Stop = context.WithCancelCause(ctx)
	e.SetTerms(terms)
}

// Terms returns the cluster's name, epoch and lease period; these are not Raft terms. The
// name and the epoch never change within a session.
func (e *Env) Terms() *wire.Terms { return e.terms.Load() }

// SetTerms takes the terms from a heartbeat's reply.
func (e *Env) SetTerms(terms *wire.Terms) { e.terms.Store(terms) }

// LeaseTime returns how long a lease lasts unless it is renewed.
func (e *Env) LeaseTime() time.Duration { return time.Duration(e.Terms().Lease) }

// NextRequest numbers a request for a lease, so that the ledger can recognise a repeat.
func (e *Env) NextRequest() uint64 { return e.requests.Add(1) }

// Periodic is a job that is repeated, one run at a time.
type Periodic struct {
	Running bool
	Last    time.Time // when the latest run began
}

// Due reports whether it is time for the next run.
func (p *Periodic) Due(now time.Time, interval time.Duration) bool {
	return !p.Running && now.Sub(p.Last) >= interval
}

// Run starts the next run.
func (p *Periodic) Run(s Scheduler, job func() (then func())) {
	p.Running, p.Last = true, s.Now()
	s.Go(func() func() {
		then := job()
		return func() {
			p.Running = false
			then()
		}
	})
}

// Problem says why something that the worker depends on does not work. It is empty
// while all is well. It belongs to the loop.
type Problem string

// SetProblem records in p whether what works, and logs when that changes.
func (e *Env) SetProblem(p *Problem, what string, err error) {
	switch {
	case e.Ctx.Err() != nil:
	case err != nil:
		if *p == "" {
			e.Log.Warn("waiting for "+what, "error", err)
		}
		*p = Problem(what + ": " + Reason(err))
	case *p != "":
		e.Log.Info("no longer waiting for " + what)
		*p = ""
	}
}

// Reason returns an error's text, short enough for the ledger.
func Reason(err error) string { return chunk.Shorten(err.Error(), 512) }
