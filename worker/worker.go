// Package worker consumes chunks from Kafka, stages them, and carries out the
// merges that the coordinator leases to it.
//
// This package connects to the services and runs the event loop. The decisions are made
// in internal/stager and internal/tasks, which internal/session steps.
package worker

import (
	"context"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/filter"
	sourcekafka "chunkline/source/kafka"
	"chunkline/source/trust"
	"chunkline/storage"
	"chunkline/worker/internal/executor"
	"chunkline/worker/internal/kafka"
	"chunkline/worker/internal/record"
)

// minMemory is the smallest budget that a worker takes.
const minMemory = 32 << 20

// Config describes a worker.
type Config struct {
	// Name is how the worker appears in the status, with a random suffix.
	Name string

	Kafka          []kgo.Opt // how to reach the brokers
	Topics         []string
	DeadTopic      string
	EventsTopic    string
	Group          string
	SessionTimeout time.Duration
	// Connections is how many fetch from each broker. At 0 that is one on a
	// local network, and as many as fill a long link.
	Connections int

	Coordinators *api.Client
	// Dest is where files are published.
	Dest storage.Store
	// Staging is where chunks wait for their merge. If it is nil, they wait under .chunkline/ in Dest.
	Staging storage.Store
	// Filter chooses files by their paths. Each of the others gets a skipped event.
	Filter filter.Filter
	// Receiver, if set, makes this the only worker of its cluster and of its destination.
	Receiver *Receiver

	// TrustFile, if set, names the senders whose signed records are accepted. It is reloaded when it changes.
	TrustFile string
	// TrustReportOnly accepts all other records too, and only tells of them.
	TrustReportOnly bool
	// DecryptKeys are the X25519 keys with which encrypted records are read.
	DecryptKeys []*ecdh.PrivateKey
	// SignKey, if set, signs events and roster entries.
	SignKey ed25519.PrivateKey

	// Memory bounds the chunks in memory, fetch buffers included.
	Memory int64
	// Linger is how long a partial stripe waits for its next chunk before it
	// is staged in a segment.
	Linger time.Duration

	// Guarantee is exactly-once, at-least-once or at-most-once.
	Guarantee string
	Executors Executors
	// Keep says how many earlier versions of a file stay, and for how long other replaced files do: 30 days if that is zero.
	Keep storage.Policy
	// OutsideLinks lets a mirror have links that are absolute or lead out of it.
	OutsideLinks bool

	Log *slog.Logger
	// Published, if set, is called from any goroutine for each file that this
	// worker has written.
	Published func(g chunk.Generation, size int64)
}

// Executors are what is run for each published file. The zero value is none.
type Executors = executor.Config

// Executor is one of Executors.Named.
type Executor = executor.Named

// Worker is one member of the consumer group.
type Worker struct {
	config    Config
	guarantee wire.Guarantee
	executors *executor.Set
	stores    storage.Stores
	opener    *record.Opener
	signer    *envelope.Signer  // nil without a SignKey
	snapshots storage.Snapshots // nil unless a receiver keeps them
	// process tells this run of a receiver from one on a copy of its state.
	process string
	// findings are what the trial of the store has shown. They are never nil, and
	// change if a trial that left a question open is repeated.
	findings atomic.Pointer[storage.Findings]
	figures  atomic.Pointer[figures]
	problems atomic.Pointer[[]string]
	// id is that of the present or the next session, and waiting what keeps that from beginning, or nil.
	id, waiting atomic.Pointer[string]
}

// New checks the settings. It makes no connection.
func New(c Config) (*Worker, error) {
	stores, err := storage.NewStores(c.Dest, c.Staging)
	switch {
	case err != nil:
		return nil, err
	case c.Memory < minMemory:
		return nil, fmt.Errorf("a worker needs at least %d MiB of memory", minMemory>>20)
	case c.Connections < 0 || c.Connections > sourcekafka.MaxConnections:
		return nil, fmt.Errorf("--connections: is %d, and the most is %d", c.Connections, sourcekafka.MaxConnections)
	case c.Linger <= 0 || c.SessionTimeout < time.Second:
		return nil, errors.New("the linger must be positive, and the session time-out at least 1s")
	}
	guarantee, err := wire.ParseGuarantee(c.Guarantee)
	if err != nil {
		return nil, fmt.Errorf("--guarantee: %w", err)
	}
	executors, err := executor.New(c.Executors)
	switch {
	case err != nil:
		return nil, err
	case len(executors.Names()) == 0:
		c.Executors.Concurrency = 0
	case c.Executors.Concurrency < 1:
		return nil, errors.New("--executor-concurrency: is not positive")
	}
	opener, err := newOpener(c)
	if err != nil {
		return nil, err
	}
	w := &Worker{config: c, guarantee: guarantee, executors: executors, stores: stores, opener: opener, process: strings.ToLower(rand.Text()[:8])}
	if c.SignKey != nil {
		if w.signer, err = envelope.NewSigner(c.SignKey, ""); err != nil {
			return nil, fmt.Errorf("--sign-key: %w", err)
		}
	}
	w.renewID()
	w.problems.Store(&[]string{"starting"})
	w.findings.Store(&storage.Findings{})
	w.figures.Store(&figures{})
	return w, nil
}

func newOpener(c Config) (o *record.Opener, err error) {
	o = &record.Opener{Keys: envelope.NewDecrypter(c.DecryptKeys...)}
	switch {
	case slices.ContainsFunc(c.DecryptKeys, func(key *ecdh.PrivateKey) bool { return key == nil || key.Curve() != ecdh.X25519() }):
		return nil, errors.New("--decrypt-key: is not an X25519 key")
	case c.TrustFile == "" && c.TrustReportOnly:
		return nil, errors.New("--trust-mode: needs --trust")
	case c.TrustFile == "":
		return o, nil
	}
	if o.Trust, err = trust.Open(c.TrustFile, c.TrustReportOnly, c.Log); err != nil {
		return nil, fmt.Errorf("--trust: %w", err)
	}
	return o, nil
}

// Stores returns the worker's destination and staging area.
func (w *Worker) Stores() storage.Stores { return w.stores }

// ExecutorNames returns the sorted names of the worker's executors, on which all workers of a cluster must agree.
func (w *Worker) ExecutorNames() []string { return w.executors.Names() }

// Problems returns what keeps the worker from working; nothing if it is ready.
func (w *Worker) Problems() []string { return *w.problems.Load() }

// Run works until ctx ends, and then leaves the group and hands back its leases
// within 10 seconds. It waits out any outage, and fails only if it is set up wrong.
func (w *Worker) Run(ctx context.Context) error {
	// This comes before all else, so that a mistyped bucket or directory does not
	// become the cluster's pipeline.
	err := w.await(ctx, "the store", func() (bool, error) { return w.stores.Setup(ctx) })
	if err == nil && w.config.Receiver != nil {
		err = w.prepareReceiver(ctx)
	}
	var conclusive bool
	if err == nil {
		w.NoteWait("the store", errors.New("its trial is under way"))
		conclusive, err = w.tryStore(ctx, true)
	}
	if ctx.Err() != nil {
		return nil // a worker that was told to stop has not failed
	} else if err != nil {
		return err
	}
	ctx, refuse := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer refuse(nil)
	helpers.Go(func() { w.sweepTrials(ctx) })
	if w.opener.Trust != nil {
		helpers.Go(func() { w.opener.Trust.Watch(ctx) })
	}
	helpers.Go(func() { refuse(w.repeatTrial(ctx, conclusive)) })
	var foreignGroup error
	for {
		err := w.runSession(ctx, foreignGroup)
		switch foreignGroup = nil; {
		case errors.Is(context.Cause(ctx), storage.ErrUnsafe):
			return context.Cause(ctx)
		case ctx.Err() != nil:
			return nil // a worker that was told to stop has not failed
		case errors.Is(err, kafka.ErrForeignGroup):
			foreignGroup = err // the next session reports it for as long as it holds
		case errors.Is(err, wire.ErrNewEpoch) || errors.Is(err, kafka.ErrRecreated):
			w.config.Log.Warn("dropping what is held, and starting afresh", "reason", err)
		default:
			return err
		}
	}
}

// await repeats try until it succeeds, fails permanently, or ctx ends.
func (w *Worker) await(ctx context.Context, what string, try func() (permanent bool, err error)) error {
	w.NoteWait(what, nil)
	began, warning := time.Now(), rate.Sometimes{Interval: 30 * time.Second}
	pauses := &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.2, MaxInterval: 250 * time.Millisecond}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		permanent, err := try()
		if permanent {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) {
		w.NoteWait(what, err)
		if time.Since(began) > time.Second { // a receiver waits for its ledger to open at every start
			warning.Do(func() { w.config.Log.Warn("waiting for "+what, "error", err) })
		}
	}))
	return err
}
