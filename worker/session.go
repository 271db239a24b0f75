package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/worker/internal/engine"
	"chunkline/worker/internal/kafka"
)

// Together these stay within the 10 seconds that a worker has to stop.
const (
	drainLimit = 6 * time.Second
	leaveLimit = 2500 * time.Millisecond
	jobsLimit  = time.Second // a call into a hung mount cannot be cancelled
)

// The memory budget, in sixteenths.
const (
	shareHold    = 11 // chunks that wait or are being staged
	shareFetch   = 3
	shareReserve = 1 // chunks being refetched; as much again goes to fetching them
)

var errDrainLimit = errors.New("stopping took too long")

// session is the worker's life within one epoch of the ledger and one
// incarnation of the topics. All that is carried from one to the next is why
// the last one yielded the group to another cluster, if it did.
func (w *Worker) session(ctx context.Context, yielded error) error {
	c := w.config
	id := fmt.Sprintf("%s-%s", safeName(c.Name), strings.ToLower(rand.Text()[:8]))
	consumer, err := w.awaitKafka(ctx)
	if err != nil {
		return err
	}
	defer consumer.Close()
	if err := w.awaitDirectory(ctx); err != nil {
		return err
	}
	link, terms, err := w.awaitCoordinator(ctx, id)
	if err != nil {
		return err
	}
	defer link.Close()

	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	working, stop := context.WithCancelCause(connected)
	defer stop(nil)
	l := newLoop()
	config := engine.Config{
		Worker: id, Terms: terms,
		Hold: c.Memory / 16 * shareHold, Reserve: c.Memory / 16 * shareReserve, Linger: c.Linger,
		MaxPath:   chunk.MaxPath - len(c.Dest.Prefix),
		Guarantee: w.guarantee, EventsTopic: c.EventsTopic, Executors: w.executors, MaxRuns: c.Executors.Concurrency,
		Scheduler: l, Coordinator: link, Kafka: consumer, Log: c.Log, Published: c.Published,
		Staging: c.Store.Staging(c.Staging.Folder(terms.Cluster)),
	}
	config.Store, config.Warnings = w.storeStatus()
	if w.directory != nil {
		config.Directory = w.directory
	} else {
		config.Destination = c.Store.Destination(c.Dest)
	}
	l.engine = engine.New(working, config)
	if err := consumer.Join(connected, l.engine, l); err != nil {
		return err
	}
	c.Log.Info("worker started", "id", id, "topics", strings.Join(c.Topics, ","), "dest", c.destURL())

	var helpers sync.WaitGroup
	helpers.Go(func() { consumer.Poll(working) })
	helpers.Go(func() { stop(consumer.Observe(working, yielded)) })
	helpers.Go(func() {
		select {
		case <-working.Done():
		case <-ctx.Done():
			l.Post(l.engine.Drain)
			if sleep(working, drainLimit) == nil {
				stop(errDrainLimit)
			}
		}
	})
	helpers.Go(func() { consumer.WatchRetention(working, w.figures.setAging) })
	l.run(func() {
		l.engine.Store, l.engine.Warnings = w.storeStatus() // a repeated trial changes them
		w.problems.Store(new(l.engine.Problems()))
		w.figures.set(l.engine.Stats())
	})
	w.figures.endSession(l.engine.Stats())

	err = l.engine.Err()
	stop(nil)
	w.problems.Store(&[]string{"not in the group"})
	leaving, cancel := context.WithTimeout(connected, leaveLimit)
	defer cancel()
	if err := consumer.Leave(leaving); err != nil {
		c.Log.Warn("could not leave the group; its partitions move when the session times out", "error", err)
	}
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
			FetchMemory: c.Memory / 16 * shareFetch, RereadMemory: c.Memory / 16 * shareReserve / 2,
			Connections: c.Connections, Log: c.Log,
		})
		return false, err
	})
	return consumer, err
}

func (w *Worker) awaitCoordinator(ctx context.Context, id string) (link *api.Link, terms *wire.Terms, err error) {
	c := w.config
	pipeline := &wire.Pipeline{
		Topics: c.Topics, Group: c.Group, Staging: c.Staging.String(), Dest: c.destURL(),
		Guarantee: w.guarantee, EventsTopic: c.EventsTopic, Executors: w.executors.Names(),
	}
	if w.directory != nil {
		pipeline.Directory = w.directory.ID()
	}
	err = w.await(ctx, "the coordinators", func() (bool, error) {
		link, terms, err = c.Coordinators.Join(ctx, id, pipeline)
		_, refused := errors.AsType[*wire.Refusal](err)
		return refused, err
	})
	return link, terms, err
}
