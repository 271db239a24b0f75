// Package tasks carries out the work that the ledger leases to a worker: merging a
// file, checking what is at a path, restoring chunks from Kafka, sweeping the stores,
// producing events and running executors.
//
// The Runner claims leases and belongs to one event loop, as package job describes.
// Each task is a job of its own (task.go). For how a file is published, read merge.go.
package tasks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/mirror"
	"chunkline/worker/internal/record"
)

const (
	maxTasks    = 32 // a merge from segments streams through small buffers
	maxRestores = 2
	claimSize   = 8 // so that other workers get a share
)

// Kafka is what tasks ask of Kafka.
type Kafka interface {
	// Notify produces events, in order, and returns once Kafka has them.
	Notify(ctx context.Context, events []*wire.Event) error
	// Reread passes each record that Kafka still has of origin to each, outside
	// the group, for as long as that returns true.
	Reread(ctx context.Context, origin *wire.Origin, each func(record.Record) bool) error
	// Ends returns where each of the pipeline's partitions ends now.
	Ends(ctx context.Context) ([]*wire.Offset, error)
	// EndOfEpoch returns the offset at which records of a later leader epoch than
	// the given one begin, or the log's end.
	EndOfEpoch(ctx context.Context, partition record.Partition, epoch int32) (int64, error)
}

// Executors are what runs when a file has been published.
type Executors interface {
	// Run runs the named executor once, within its time limit.
	Run(ctx context.Context, name string, notice *wire.Event) error
}

// Config describes a runner.
type Config struct {
	Kafka     Kafka
	Executors Executors
	// MaxRuns is how many executors may run at once; 0 if there are none.
	MaxRuns int
	// Budget is the memory for chunks that are being restored from Kafka.
	Budget int64
	// Published, if set, is called from any goroutine for each file that this worker writes.
	Published func(g chunk.Generation, size int64)
	// StagesInDest is set if merged files take their space from the same store as segments.
	StagesInDest bool
	// Mirrors needs no Ends.
	Mirrors mirror.Config
}

// Runner is the half of a worker that works under leases.
type Runner struct {
	*job.Env
	Config
	began, now time.Time

	leases   []*lease
	claiming [poolWhole]bool
	draining bool
	rereads  rereads

	// Only a task shows these problems, so each is forgotten once no task has met it for a while.
	events, disk, permission, publishing taskProblem
	// unanswered is the path that publishing is about.
	unanswered string
}

type taskProblem struct {
	job.Problem
	what string
	seen time.Time
}

// lease is a task under way.
type lease struct {
	token  uint64
	pool   pool
	cancel context.CancelFunc
}

// pool is which limit on concurrency a task counts against.
type pool int

const (
	poolGeneral pool = iota
	poolRestore
	poolExecutor
	poolWhole // merges from memory, which the stager limits
)

// New returns a runner that holds no lease yet.
func New(env *job.Env, c Config) *Runner {
	r := &Runner{Env: env, Config: c, began: env.Now(), now: env.Now()}
	r.events.what, r.disk.what, r.permission.what = "the events topic", "space in the directory", "permission at the destination"
	r.publishing.what = "publishing"
	r.rereads.files = map[chunk.Generation]*rereadFile{}
	return r
}

// Step keeps a claim open for each pool that has room, if mayClaim is set. Call it
// after any job's result, and at least every job.Tick.
func (r *Runner) Step(mayClaim bool) {
	r.now = r.Now()
	for _, p := range [...]*taskProblem{&r.events, &r.disk, &r.permission, &r.publishing} {
		if r.now.Sub(p.seen) > 2*r.LeaseTime() { // no task's backoff is longer than a lease
			r.SetProblem(&p.Problem, p.what, nil)
		}
	}
	for p, room := range [...]int{poolGeneral: maxTasks, poolRestore: maxRestores, poolExecutor: r.MaxRuns} {
		for _, l := range r.leases {
			if l.pool == pool(p) {
				room--
			}
		}
		// A full disk pauses claims only briefly: smaller files may fit, and revoking drafts frees space.
		diskFull := pool(p) == poolGeneral && r.now.Sub(r.disk.seen) < job.MaxBackoff
		if mayClaim && !r.draining && room > 0 && !r.claiming[p] && !diskFull {
			r.claim(pool(p), min(room, claimSize))
		}
	}
}

func (r *Runner) claim(p pool, most int) {
	r.claiming[p] = true
	claim := &wire.Claim{Request: r.NextRequest(), Most: int32(most), Restore: p == poolRestore, Runs: p == poolExecutor}
	r.Go(func() func() {
		result, _ := r.Submit(r.Ctx, &wire.Op{Kind: &wire.Op_Claim{Claim: claim}}) // fails only as the session ends
		return func() {
			r.claiming[p] = false
			for _, t := range result.GetTasks() {
				r.start(p, t, nil, func(*wire.View) {})
			}
		}
	})
}

// Merge carries out the merge of a file that is whole in memory. It calls done on the
// loop with the ledger's last view of the file, if any.
func (r *Runner) Merge(t *wire.Task, file *record.Bundle, done func(*wire.View)) {
	r.start(poolWhole, t, file, done)
}

func (r *Runner) start(p pool, t *wire.Task, file *record.Bundle, done func(*wire.View)) {
	ctx, cancel := context.WithCancel(r.Ctx)
	if r.draining {
		cancel()
	}
	l := &lease{t.Token, p, cancel}
	r.leases = append(r.leases, l)
	r.Go(func() func() {
		view, err := (&task{Env: r.Env, Config: &r.Config, spec: t, inMemory: file, rereads: &r.rereads, sessionBegan: r.began}).run(ctx)
		return func() {
			r.noteOutcome(t, err)
			cancel()
			r.leases = slices.DeleteFunc(r.leases, func(other *lease) bool { return other == l })
			done(view)
		}
	})
}

// noteOutcome sets the problem that a task's error shows, or clears those that its success disproves.
func (r *Runner) noteOutcome(t *wire.Task, err error) {
	note := func(p *taskProblem, err error) {
		r.SetProblem(&p.Problem, p.what, err)
		p.seen = r.now
	}
	if err != nil && t.Path != "" {
		err = fmt.Errorf("%q: %w", t.Path, err)
	}
	kind := t.Kind
	merge := kind == wire.Task_KIND_MERGE
	if err == nil && merge && t.Path == r.unanswered {
		note(&r.publishing, nil)
	}
	switch {
	case errors.Is(err, errUnknownOutcome) && !errors.Is(err, context.Canceled): // the ledger sees only a lease expire
		r.unanswered = t.Path
		note(&r.publishing, err)
	case kind == wire.Task_KIND_NOTIFY:
		note(&r.events, err)
	case storage.Full(err):
		note(&r.disk, err)
	case errors.Is(err, errRereadPaused):
		r.unanswered = t.Path
		note(&r.publishing, err)
	case storage.Denied(err) && (merge || kind == wire.Task_KIND_STAT), err == nil && merge: // a denied cleanup holds up no file
		note(&r.permission, err)
	}
}

// Tokens returns the fencing tokens of the leases to renew. A call into a hung
// destination cannot be cancelled, so such a task's lease is left to expire.
func (r *Runner) Tokens(destHung bool) (tokens []uint64) {
	for _, l := range r.leases {
		if !destHung || l.pool == poolExecutor {
			tokens = append(tokens, l.token)
		}
	}
	return tokens
}

// Cancel stops the tasks of the given leases.
func (r *Runner) Cancel(tokens []uint64) {
	for _, l := range r.leases {
		if slices.Contains(tokens, l.token) {
			l.cancel()
		}
	}
}

// Drain begins to stop. The runner claims no more, and hands back what is still granted.
func (r *Runner) Drain() { r.draining = true }

// Busy reports whether a task or a claim is under way.
func (r *Runner) Busy() bool { return len(r.leases) > 0 || r.claiming != [poolWhole]bool{} }

// Problems returns what tasks have lately failed for.
func (r *Runner) Problems() (disk, permission, publishing, events job.Problem) {
	return r.disk.Problem, r.permission.Problem, r.publishing.Problem, r.events.Problem
}
