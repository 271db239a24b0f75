// Package engine is all of a worker's decisions: what to hold, how to stage it,
// when to commit, and how to carry out a lease.
//
// An Engine belongs to one loop, and its methods never block. Whatever must
// wait runs as a job, which touches none of the Engine's state and hands its
// result back to the loop. Time, concurrency and I/O all come through ports,
// so the same code runs on goroutines in production and, step by step from a
// seed, in the simulator.
package engine

import (
	"context"
	"log/slog"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

// Tick is how often Step must be called when nothing happens.
const Tick = 250 * time.Millisecond

const (
	maxJobs  = 256  // that carry chunks; memory limits large ones long before
	maxFiles = 8192 // with chunks in memory
	// maxWaiting bounds the jobs of cancellations and conflicts, which begin at
	// once and, without a coordinator, all wait.
	maxWaiting = 4096
)

// Config describes an engine.
type Config struct {
	// Worker is unique to this engine.
	Worker string
	Terms  *wire.Terms

	// Hold is the memory for chunks that wait or are being staged.
	Hold int64
	// Reserve is the memory for chunks being refetched.
	Reserve int64
	// Linger is how long a partial stripe waits for its next chunk.
	Linger time.Duration
	// MaxPath is the longest path that fits below the destination's prefix.
	MaxPath int

	Guarantee wire.Guarantee
	// EventsTopic and a dot must begin the name of any topic to reply to.
	EventsTopic string
	// MaxRuns is how many executors may run at once; 0 if there are none.
	MaxRuns int

	// Warnings and Store go into the status: what weakens a promise, and what the store was found to do.
	Warnings, Store []string

	Scheduler   Scheduler
	Coordinator Coordinator
	Kafka       Kafka
	Executors   Executors
	Staging     storage.Staging
	Destination storage.Destination // or else Directory
	Directory   Directory
	Log         *slog.Logger
	// Published is called, from any goroutine, for each file that this worker writes.
	Published func(g chunk.Generation, size int64)
}

// Engine is one worker, for one epoch of the ledger.
type Engine struct {
	*jobs
	ctx    context.Context
	now    time.Time
	policy policy

	partitions []*partition // sorted
	all        int          // partitions in the pipeline's topics

	files    map[fileKey]*file
	order    []*file // files, oldest first; may hold some that are gone
	queue    []*file // files to plan
	ripe     ripe
	letters  []*held
	memory   int64 // the cost of all that is held
	fetches  fetches
	received bool // records, since memory was last relieved
	carrying int  // jobs that carry chunks or announce files
	mailing  int  // jobs that carry dead letters
	staged   Staged

	leases   []*lease
	requests uint64
	claiming [slotWhole]bool

	scanned               time.Time
	commit, beat, probe   chore
	problems              problems
	notified              time.Time // when this worker last tried to write events
	reach                 chore     // probes the directory
	fullAt                time.Time // when a write last found the disk full
	deniedAt              time.Time // when the destination last denied a task
	drainingSince, busyAt time.Time
	commitFailed          bool
	saidGoodbye, drained  bool
}

// New returns an engine that works until ctx ends or Err says why not.
func New(ctx context.Context, c Config) *Engine {
	ctx, stop := context.WithCancelCause(ctx)
	e := &Engine{jobs: &jobs{Config: c, stop: stop}, ctx: ctx, now: c.Scheduler.Now(), policy: policyOf(c.Guarantee), files: map[fileKey]*file{}}
	e.terms.Store(c.Terms)
	return e
}

// Err returns why the engine has stopped, or nil.
func (e *Engine) Err() error { return context.Cause(e.ctx) }

// Hungry reports whether there is room for another batch.
func (e *Engine) Hungry() bool {
	return e.Memory() < e.Hold && len(e.files) < maxFiles && e.carrying < maxWaiting && !e.draining()
}

// Memory returns the cost of the records that are held, and of what they keep alive.
func (e *Engine) Memory() int64 { return e.memory + e.fetches.slack }

// Step starts whatever is due. Call it after any other method or any job's
// result, and at least every Tick.
func (e *Engine) Step() {
	if e.Err() != nil {
		return
	}
	e.now = e.Scheduler.Now()
	if e.draining() {
		e.drain()
	} else {
		e.stage()
		e.claim()
	}
	e.mail()
	e.commitOffsets()
	e.heartbeat()
	e.probeStore()
	e.probeDirectory()
}

// chore is a job that is repeated, one at a time.
type chore struct {
	running bool
	last    time.Time
}

func (c *chore) due(now time.Time, interval time.Duration) bool {
	return !c.running && now.Sub(c.last) >= interval
}

func (e *Engine) repeat(c *chore, job func() (then func())) {
	c.running, c.last = true, e.now
	e.Scheduler.Go(func() func() {
		then := job()
		return func() {
			c.running = false
			then()
		}
	})
}
