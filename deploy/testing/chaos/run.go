package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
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
	dir          string
	kafka        *services.Kafka
	destinations []*destination
	storeFaults  *storeFaults // with a cluster
	receivers    []*receiver  // without one
	reused       reused
	tree         *tree          // that is mirrored
	batches      atomic.Int64   // that have been written
	cleanups     []func() error // called last to first

	// Each of these belongs to one lane of the schedule.
	workers [2][2]*rig.Worker
	senders [firstDeleting + 2]*rig.Process

	began    time.Time
	remnants int // of aborted uploads
	peakDisk atomic.Int64
	mu       sync.Mutex
	injected map[kind]int
	journal  []string // of the faults, for a failure
}

func execute(ctx context.Context, o options, dir string) (err error) {
	program, err := rig.Build(ctx, filepath.Join(dir, dataFolder), "chunkline", rig.Racing())
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	r := &run{options: o, dir: dir, injected: map[kind]int{}}
	defer func() {
		for _, undo := range slices.Backward(r.cleanups) {
			err = errors.Join(err, undo())
		}
	}()
	start, watched, senders := r.startCluster, r.watched, len(r.senders)
	switch {
	case o.oneProcess():
		start = r.startWithReceiver
	case o.sites():
		start = r.startSites
	case o.mirror():
		start, watched, senders = r.startMirror, r.mirrored, 1
	}
	if err := start(starting, program); err != nil {
		return err
	}
	err = r.configure(starting, r.Topic, "segment.bytes", logSegmentSize)
	for i := range senders {
		err = errors.Join(err, r.startSender(i))
	}
	if err != nil {
		return err
	}
	r.began = time.Now()
	err = watched(ctx)
	printCounts("faults", r.injected)
	for _, v := range r.receivers {
		fmt.Printf("%s was started %d times, found no room for a new state %d times, and had at most %d MiB resident\n", v.name, v.starts, v.fullExits, v.peak>>20)
		if o.sites() {
			fmt.Printf("  it had %d of %d batches, and %d gaps of %d records in all\n", v.batches.Load(), r.batches.Load(), v.gaps, v.missed)
		}
	}
	if o.sites() && err == nil {
		err = r.hadGaps()
	}
	if o.cluster() {
		tally := tallyWrites
		if o.azure() {
			tally = tallyCommits
		}
		writes := tally(r.Proxy.Log())
		writes.report()
		if err == nil {
			err = writes.check(o.directory())
		}
	}
	if !o.mirror() {
		r.report()
	}
	if err != nil {
		return errors.Join(err, r.saveEvidence(ctx))
	}
	return nil
}

// startCluster starts Kafka, the store, the coordinators and the workers.
func (r *run) startCluster(ctx context.Context, program string) error {
	startServices := services.StartReal
	if r.azure() {
		startServices = r.startWithAzurite
	} else if r.brokers > 1 {
		startServices = services.StartReplicated
	}
	set, err := startServices(ctx, filepath.Join(r.dir, dataFolder))
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() error { set.Stop(); return nil })
	r.Pipeline, err = rig.Start(ctx, rig.Config{
		Program: program, Services: set, Dir: filepath.Join(r.dir, logFolder),
		Coordinators: 3, Workers: 4, Partitions: partitions, ProxyPeers: true, ProxyStore: true, Directory: r.directory(),
		CoordinatorFlags: []string{"--lease", lease.String(), "--election-timeout", "500ms", "--snapshot-entries", "256"},
		WorkerFlags:      []string{"--session-timeout", "3s", "--linger", "1s", "--memory", "128MiB"},
	})
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.Close)
	r.kafka, r.storeFaults = set.Kafka, newStoreFaults(r.seed)
	r.destinations = []*destination{{name: "the " + r.dest, dir: r.Directory, checker: newChecker()}}
	if r.azure() {
		r.destinations[0].name = "the container"
	}
	for i, w := range r.Workers() {
		r.workers[i/2][i%2] = w
	}
	r.Proxy.SetRule(r.storeFaults.rule)
	return nil
}

// watched disturbs the pipeline and lets it settle, while the readers keep checking.
func (r *run) watched(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	for _, d := range r.destinations {
		for _, f := range r.traffic() {
			group.Go(func() error { return r.read(watching, d, f) })
		}
	}
	group.Go(func() error { return r.guardDisk(watching) })
	for _, v := range r.receivers {
		group.Go(func() error { return r.supervise(watching, v) })
		group.Go(func() error { return r.readBatches(watching, v) })
	}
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
	for i, f := range r.traffic() {
		group.Go(func() error { return r.write(ctx, calm, f, uint64(i)) })
	}
	group.Go(func() error { return r.reuseNames(calm) })
	if r.cluster() {
		group.Go(func() error { return r.trimTopic(calm) })
	} else if r.sites() {
		group.Go(func() error { return r.writeBatches(calm) })
	}
	r.injectAll(ctx, group)
	stop()
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("the faults ended after %s\n", time.Since(r.began).Round(time.Second))
	expected := families
	if r.sites() {
		expected = families[:1] // on a slow machine, retention may take a part of every large file until the faults stop
	}
	for _, d := range r.destinations {
		if err := d.flowed(expected); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
	}
	return nil
}

// pause waits, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
