package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

const (
	lease      = 4 * time.Second // the shortest that a coordinator takes
	partitions = 8
	logFolder  = "logs"
	dataFolder = "data"
)

// run is one chaos run.
type run struct {
	options
	*rig.Pipeline
	dir         string
	kafka       *services.Kafka
	checker     *checker
	storeFaults *storeFaults

	// Each of these belongs to one lane of the schedule.
	workers [2][2]*rig.Worker
	senders [2]*rig.Process

	began    time.Time
	remnants int // of aborted uploads
	peakDisk atomic.Int64
	mu       sync.Mutex
	injected map[kind]int
	journal  []string // of the faults, for a failure
}

func execute(ctx context.Context, o options, dir string) (err error) {
	data := filepath.Join(dir, dataFolder)
	program, err := rig.Build(ctx, data, "chunkline", rig.Racing())
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	startServices := services.StartReal
	if o.brokers > 1 {
		startServices = services.StartReplicated
	}
	set, err := startServices(starting, data)
	if err != nil {
		return err
	}
	defer set.Stop()
	pipeline, err := rig.Start(starting, rig.Config{
		Program: program, Services: set, Dir: filepath.Join(dir, logFolder),
		Coordinators: 3, Workers: 4, Partitions: partitions, ProxyPeers: true, ProxyStore: true, Directory: o.directory(),
		CoordinatorFlags: []string{"--lease", lease.String(), "--election-timeout", "500ms", "--snapshot-entries", "256"},
		WorkerFlags:      []string{"--session-timeout", "3s", "--linger", "1s", "--memory", "128MiB"},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pipeline.Close()) }()

	r := &run{options: o, Pipeline: pipeline, dir: dir, kafka: set.Kafka, checker: newChecker(), storeFaults: newStoreFaults(o.seed), injected: map[kind]int{}}
	for i, w := range r.Workers() {
		r.workers[i/2][i%2] = w
	}
	r.Proxy.SetRule(r.storeFaults.rule)
	if err := errors.Join(r.shortenLogSegments(starting), r.startSender(0), r.startSender(1)); err != nil {
		return err
	}
	r.began = time.Now()
	err = r.watched(ctx)
	writes := tallyWrites(r.Proxy.Log())
	r.report(writes)
	if err == nil {
		err = writes.check(o.directory())
	}
	if err != nil {
		return errors.Join(err, r.saveEvidence(ctx))
	}
	return nil
}

// watched disturbs the pipeline and lets it settle, while the readers keep checking.
func (r *run) watched(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	for _, f := range families {
		group.Go(func() error { return r.read(watching, f) })
	}
	group.Go(func() error { return r.guardDisk(watching) })
	group.Go(func() error {
		if err := r.disturb(ctx); err != nil {
			return err
		}
		defer stop()
		return r.settle(ctx)
	})
	return group.Wait()
}

// disturb rewrites the paths until the schedule has run out and its last fault is healed.
func (r *run) disturb(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	calm, stop := context.WithCancel(ctx)
	defer stop()
	for i, f := range families {
		group.Go(func() error { return r.write(ctx, calm, f, uint64(i)) })
	}
	group.Go(func() error { return r.trimTopic(calm) })
	var faulting sync.WaitGroup
	for _, faults := range plan(r.seed, r.duration, r.faults, r.brokers > 1) {
		faulting.Add(1)
		group.Go(func() error {
			defer faulting.Done()
			return r.follow(ctx, faults)
		})
	}
	faulting.Wait()
	stop()
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("the faults ended after %s\n", time.Since(r.began).Round(time.Second))
	return r.checker.flowed()
}

// pause waits, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
