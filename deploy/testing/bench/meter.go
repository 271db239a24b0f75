package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
)

// meter follows the processes that take part in a trial.
type meter struct {
	ctx     context.Context
	stop    func()
	watched []*watched
}

type watched struct {
	name    string
	process *rig.Process
	before  time.Duration
	peak    chan int64
}

// watch counts a process from its start.
func (m *meter) watch(name string, p *rig.Process) *watched {
	w := &watched{name: name, process: p, peak: make(chan int64, 1)}
	m.watched = append(m.watched, w)
	go func() {
		// A process that has ended no longer tells its peak, so keep asking.
		var peak int64
		for last := false; !last && p.Running(); {
			select {
			case <-m.ctx.Done():
				last = true
			case <-time.After(100 * time.Millisecond):
			}
			if now, err := p.PeakMemory(); err == nil {
				peak = now
			}
		}
		w.peak <- peak
	}()
	return w
}

// join counts a process that was running before the trial, from now.
func (m *meter) join(name string, p *rig.Process) (err error) {
	const resetPeak = "5"
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.PID()), []byte(resetPeak), 0); err != nil {
		return err
	}
	m.watch(name, p).before, err = p.CPUTime()
	return err
}

// finish watches a process that was just started, until it has succeeded.
func (m *meter) finish(name string, p *rig.Process, err error) error {
	if err != nil {
		return err
	}
	m.watch(name, p)
	return p.Succeed(m.ctx)
}

// uses ends the watch.
func (m *meter) uses() (uses []report.Use, err error) {
	m.stop()
	for _, w := range m.watched {
		cpu, err := w.process.CPUTime()
		if err != nil {
			return nil, err
		}
		uses = append(uses, report.Use{Name: w.name, CPU: cpu - w.before, Peak: <-w.peak})
	}
	return uses, nil
}

// party is the servers that a trial uses beside the store.
type party int

const (
	storeOnly party = iota
	withKafka
	withCoordinators // and Kafka, and the workers that are running
)

// trial times work, which delivers so many bytes, and notes its cost.
func (r *round) trial(ctx context.Context, name string, uses party, bytes int64, work func(*meter) error) (cost report.Cost, err error) {
	m := &meter{}
	m.ctx, m.stop = context.WithCancel(ctx)
	defer m.stop()
	syscall.Sync() // or the disk would still be busy with the trial before
	before, err := r.traffic(ctx)
	if err != nil {
		return cost, err
	}
	if err := r.joinServers(ctx, m, uses); err != nil {
		return cost, err
	}

	began := time.Now()
	if err := work(m); err != nil {
		return cost, fmt.Errorf("%s: %w", name, err)
	}
	cost = report.Cost{Trial: name, Bytes: bytes, Elapsed: time.Since(began)}

	if cost.Processes, err = m.uses(); err != nil {
		return cost, err
	}
	after, err := r.traffic(ctx)
	cost.Store = after.Sub(before)
	r.sheet.Costs = append(r.sheet.Costs, cost)
	log.Printf("%s: %.2f s", name, cost.Elapsed.Seconds())
	return cost, err
}

func (r *round) joinServers(ctx context.Context, m *meter, uses party) error {
	type server struct {
		name    string
		process *rig.Process
	}
	var servers []server
	if r.store != nil {
		servers = append(servers, server{"MinIO", &rig.Process{Process: r.store.Process()}})
	}
	if uses >= withKafka {
		servers = append(servers, server{"Kafka", &rig.Process{Process: r.kafka.Process()}})
	}
	if uses >= withCoordinators {
		leader, err := r.AwaitLeader(ctx)
		if err != nil {
			return err
		}
		servers = append(servers, server{"leader", leader.Process})
		for _, c := range r.Coordinators {
			if c != leader {
				servers = append(servers, server{"follower", c.Process})
			}
		}
		for _, w := range r.Workers() {
			servers = append(servers, server{"worker", w.Process})
		}
	}
	for _, s := range servers {
		if err := m.join(s.name, s.process); err != nil {
			return err
		}
	}
	return nil
}
