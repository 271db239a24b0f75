package worker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/retry"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/kafka"
	"chunkline/worker/internal/mirror"
	"chunkline/worker/internal/session"
	"chunkline/worker/internal/stager"
	"chunkline/worker/internal/tasks"
)

// Together these stay within the 10 seconds that a worker has to stop.
const (
	drainLimit = 6 * time.Second
	leaveLimit = 2500 * time.Millisecond
	jobsLimit  = time.Second // a call into a hung mount cannot be cancelled
)

// The memory budget, in sixteenths.
const (
	shareStager  = 11 // chunks that wait or are being staged
	shareFetch   = 3
	shareRestore = 1 // chunks being restored from Kafka; as much again goes to fetching them
)

var errDrainLimit = errors.New("stopping took too long")

// runSession is the worker's life within one epoch of the ledger and one
// incarnation of the topics. All that is carried from one to the next is why
// the last one yielded the group to another cluster, if it did.
func (w *Worker) runSession(ctx context.Context, foreignGroup error) error {
	c := w.config
	id := *w.id.Load()
	defer w.renewID()
	consumer, err := w.awaitKafka(ctx)
	if err != nil {
		return err
	}
	defer consumer.Close()
	dest := c.Dest.Target(c.Receiver != nil)
	// A destination that has been replaced must not be offered under its old id to a
	// ledger that is ready for the new one.
	if err := w.await(ctx, dest.Name(), func() (bool, error) { return false, dest.Probe(ctx, c.SessionTimeout) }); err != nil {
		return err
	}
	if err := w.identify(ctx, ""); err != nil {
		return err
	}
	pipeline := w.pipeline()
	link, terms, err := w.awaitCoordinator(ctx, id, pipeline)
	if err != nil {
		return err
	}
	defer link.Close()
	if err := w.await(ctx, "the ledger", func() (bool, error) { return false, w.cancelLeftOut(ctx) }); err != nil {
		return err
	}
	consumer.Opener = w.opener.At(terms.Site)
	if err := w.identify(ctx, terms.Site); err != nil {
		return err
	}
	w.NoteWait("the roster", nil)
	listed, err := w.enterRosters(ctx, terms)
	defer listed.close()
	if err != nil {
		return err
	}

	// ctx only begins the drain. working lasts until that has ended, and connected until the group is left.
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	l := newLoop()
	env := &job.Env{Worker: id, Scheduler: l, Coordinator: link, Staging: w.stores.Staging(terms.Cluster), Dest: dest, Log: c.Log, Overlap: 8}
	env.Start(connected, terms)
	working, stop := env.Ctx, env.Stop
	defer stop(nil)
	defer context.AfterFunc(listed.refused, func() { stop(context.Cause(listed.refused)) })()
	staging := stager.Config{
		Kafka: consumer, Budget: c.Memory / 16 * shareStager, Linger: c.Linger, MaxPath: c.Dest.MaxPath(),
		Guarantee: w.guarantee, EventsTopic: c.EventsTopic, Group: c.Group,
	}
	if batcher, ok := dest.(storage.Batcher); ok {
		staging.Jobs = batcher.BatchSize()
	}
	running := tasks.Config{
		Kafka: consumer, Budget: c.Memory / 16 * shareRestore, Executors: w.executors, MaxRuns: c.Executors.Concurrency, Published: c.Published,
		StagesInDest: w.stores.Together(), Mirrors: mirror.Config{Filter: c.Filter, OutsideLinks: c.OutsideLinks, Snapshots: w.snapshots},
	}
	chosen := pathFilter{Filter: c.Filter, group: c.Group, site: terms.Site, holder: "cluster", notify: consumer.Notify}
	if c.Receiver != nil {
		r := receiverKafka{consumer, c.Receiver}
		staging.FirstOffset, staging.Kafka, running.Kafka = r.firstOffset, r, r
		chosen.holder, chosen.notify = "receiver", r.Notify
	}
	if !c.Filter.Empty() {
		staging.Filter = chosen
	}
	l.session = session.New(env, staging, running)
	l.session.OfferEntry = listed.offer
	w.refreshStatus(l.session, listed)
	if err := consumer.Join(connected, l.session.Stager, l); err != nil {
		return err
	}
	w.waiting.Store(nil)
	c.Log.Info("worker started", "id", id, "site", terms.Site, "topics", strings.Join(c.Topics, ","), "dest", pipeline.Dest)

	var helpers sync.WaitGroup
	helpers.Go(func() { consumer.Poll(working) })
	helpers.Go(func() { stop(consumer.Observe(working, foreignGroup)) })
	helpers.Go(func() {
		select {
		case <-working.Done():
		case <-ctx.Done():
			l.Post(l.session.Drain)
			if retry.Sleep(working, drainLimit) == nil {
				stop(errDrainLimit)
			}
		}
	})
	helpers.Go(func() { consumer.WatchRetention(working, l.noteRetention) })
	earlier := w.figures.Load().earlier
	l.run(func() {
		w.refreshStatus(l.session, listed)
		w.problems.Store(new(l.session.Problems()))
		w.figures.Store(&figures{l.session.Stager.Stats(), len(l.session.Tasks.Tokens(false)), earlier, l.session.NearRetention})
	})
	last := figures{Stats: l.session.Stager.Stats(), earlier: earlier}
	w.figures.Store(&figures{earlier: last.staged()})

	err = l.session.Err()
	stop(nil)
	w.problems.Store(&[]string{"not in the group"})
	leaving, cancel := context.WithTimeout(connected, leaveLimit)
	defer cancel()
	var lastEntry sync.WaitGroup
	if c.Receiver != nil && ctx.Err() != nil {
		lastEntry.Go(func() { listed.leave(leaving) })
	}
	if err := consumer.Leave(leaving); err != nil {
		c.Log.Warn("could not leave the group; its partitions move when the session times out", "error", err)
	}
	lastEntry.Wait()
	disconnect()
	helpers.Wait()
	ended := make(chan struct{})
	go func() {
		l.jobs.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(jobsLimit):
		c.Log.Warn("leaving behind calls that do not return")
	}
	return err
}

// refreshStatus gives the session what other goroutines have found out, for its next heartbeat.
func (w *Worker) refreshStatus(s *session.Session, listed *rosters) {
	s.Findings, s.Warnings = w.storeStatus()
	s.Warnings = append(s.Warnings, listed.warnings(w.config.Topics)...)
	if trusted := w.opener.Trust; trusted != nil {
		s.Warnings = slices.Concat(s.Warnings, trusted.Warnings())
	}
}

// safeName makes a name fit for an object's key and a terminal.
func safeName(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, name[:min(len(name), 63)])
}

func (w *Worker) awaitKafka(ctx context.Context) (consumer *kafka.Consumer, err error) {
	c := w.config
	err = w.await(ctx, "Kafka", func() (bool, error) {
		consumer, err = kafka.Open(ctx, kafka.Config{
			Options: c.Kafka, Topics: c.Topics, DeadTopic: c.DeadTopic, EventsTopic: c.EventsTopic,
			Group: c.Group, SessionTimeout: c.SessionTimeout,
			FetchMemory: c.Memory / 16 * shareFetch, RereadMemory: c.Memory / 16 * shareRestore / 2,
			Connections: c.Connections, Opener: w.opener, Signer: w.signer, Log: c.Log,
		})
		return false, err
	})
	return consumer, err
}

// pipeline returns what this worker must agree on with the others.
func (w *Worker) pipeline() *wire.Pipeline {
	c := w.config
	p := &wire.Pipeline{Topics: c.Topics, Group: c.Group, Guarantee: w.guarantee, EventsTopic: c.EventsTopic, Executors: w.executors.Names()}
	p.Signed, p.Decrypts = w.opener.Enforcing(), len(c.DecryptKeys) > 0
	if c.Receiver == nil { // which has no other worker to agree with, and so changes its filter without a new epoch
		p.Include, p.Exclude = c.Filter.Include, c.Filter.Exclude
	}
	p.Keeping = &wire.Keeping{Versions: int32(c.Keep.Versions), Duration: int64(c.Keep.For)}
	p.Dest, p.Directory, p.Staging = c.Dest.String(), c.Dest.ID(), w.stores.StagingURL()
	return p
}

func (w *Worker) awaitCoordinator(ctx context.Context, id string, pipeline *wire.Pipeline) (link *api.Link, terms *wire.Terms, err error) {
	what := "the coordinators"
	if w.config.Receiver != nil {
		what = "the ledger" // its user knows of no coordinator
	}
	err = w.await(ctx, what, func() (bool, error) {
		link, terms, err = w.config.Coordinators.Join(ctx, id, pipeline)
		_, refused := errors.AsType[*wire.Refusal](err)
		return refused, err
	})
	return link, terms, err
}
