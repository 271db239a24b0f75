package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"chunkline/deploy/testing/rig"
)

// patience bounds each wait that a fault needs: for a leader, a start or a stop.
const patience = 2 * time.Minute

// injectAll returns once the schedule has run out and its last fault is healed. A failure goes to the group.
func (r *run) injectAll(ctx context.Context, group *errgroup.Group) {
	var faulting sync.WaitGroup
	for _, faults := range plan(r.seed, r.duration, r.faults, r.lanes()) {
		faulting.Add(1)
		group.Go(func() error {
			defer faulting.Done()
			return r.follow(ctx, faults)
		})
	}
	faulting.Wait()
}

// follow carries out one lane's faults.
func (r *run) follow(ctx context.Context, faults []fault) error {
	for _, f := range faults {
		if !pause(ctx, time.Until(r.began.Add(f.at))) {
			return ctx.Err()
		}
		// First, since a kill would hide that its victim had already died.
		if err := r.Check(); err != nil {
			return err
		}
		start := time.Now()
		bounded, cancel := context.WithTimeout(ctx, patience)
		victim, err := r.inject(bounded, f)
		cancel()
		r.mu.Lock()
		r.injected[f.kind]++
		r.journal = append(r.journal, fmt.Sprintf("%s for %s: %s %s", start.Format("15:04:05.000"), time.Since(start).Round(time.Millisecond), f.kind, victim))
		r.mu.Unlock()
		if err != nil {
			return fmt.Errorf("%s: %w", f.kind, err)
		}
	}
	return nil
}

// inject causes a fault, and returns once it has been healed.
func (r *run) inject(ctx context.Context, f fault) (victim string, err error) {
	switch f.kind {
	case killWorker, freezeWorker, scaleDown, scaleUp:
		return r.hitWorker(ctx, f)
	case killLeader, killCoordinator, freezeLeader, cutOffLeader:
		return r.hitCoordinator(ctx, f)
	case killReceiver, stopReceiver, freezeReceiver, loseState, outlastRetention, missRecords:
		return r.receivers[f.owns].name, r.hitReceiver(ctx, r.receivers[f.owns], f)
	case fillDisk:
		return "", r.receivers[f.owns].disk.fill(ctx, f.length)
	case killSender, freezeSender, loseJournal:
		i := f.owns
		if !r.mirror() {
			i += f.pick % 2 * firstDeleting
		}
		return senderName(i), r.hitSender(ctx, i, f)
	case restartBroker, killBroker, freezeBroker, killTwoBrokers:
		return r.hitBroker(ctx, f)
	}
	defer r.storeFaults.begin(f.kind)()
	pause(ctx, f.length)
	return "", nil
}

func (r *run) hitBroker(ctx context.Context, f fault) (victim string, err error) {
	broker, nodes := r.kafka, r.kafka.Nodes
	if len(nodes) > 0 {
		broker, victim = nodes[f.pick%len(nodes)], fmt.Sprint(f.pick%len(nodes)+1)
	}
	switch f.kind {
	case freezeBroker:
		err = broker.Process().Signal(syscall.SIGSTOP)
		pause(ctx, f.length)
		return victim, errors.Join(err, broker.Process().Signal(syscall.SIGCONT))
	case killTwoBrokers:
		next := nodes[(f.pick+1)%len(nodes)]
		broker.Kill()
		next.Kill()
		pause(ctx, f.length)
		var starting errgroup.Group
		starting.Go(func() error { return next.Start(ctx) })
		return victim + " and the next", errors.Join(broker.Start(ctx), starting.Wait())
	case restartBroker:
		broker.Stop()
	default:
		broker.Kill()
	}
	return victim, broker.Start(ctx)
}

func freeze(ctx context.Context, p *rig.Process, length time.Duration) error {
	err := p.Freeze()
	pause(ctx, length)
	return errors.Join(err, p.Thaw())
}

func (r *run) hitWorker(ctx context.Context, f fault) (victim string, err error) {
	slot := &r.workers[f.owns][f.pick%2]
	w := *slot
	switch f.kind {
	case freezeWorker:
		return w.Name, freeze(ctx, w.Process, f.length)
	case scaleUp:
		if w, err = r.AddWorker(); err != nil {
			return "", err
		}
		pause(ctx, f.length)
		return w.Name, r.stopWorker(ctx, w)
	case scaleDown:
		if err := r.stopWorker(ctx, w); err != nil {
			return w.Name, err
		}
	default:
		w.Kill()
	}
	pause(ctx, f.length)
	// The second of each pair comes back as it would be at the end of a long link.
	*slot, err = r.AddWorker("--connections", []string{"auto", "4"}[f.pick%2])
	return w.Name, err
}

// stopWorker fails unless the worker leaves cleanly. It cannot before it
// catches signals, which it does by the time that it answers.
func (r *run) stopWorker(ctx context.Context, w *rig.Worker) error {
	if err := r.Await(ctx, w.Name+" to start", func() error {
		status, _, err := w.Get(ctx, "/healthz")
		if err == nil && status != http.StatusOK {
			return fmt.Errorf("status %d", status)
		}
		return err
	}); err != nil {
		return err
	}
	return w.Stop(time.Minute)
}

func (r *run) hitCoordinator(ctx context.Context, f fault) (victim string, err error) {
	c := r.Coordinators[f.pick%len(r.Coordinators)]
	if f.kind != killCoordinator {
		if c, err = r.AwaitLeader(ctx); err != nil {
			return "", err
		}
	}
	switch f.kind {
	case freezeLeader:
		return c.ID, freeze(ctx, c.Process, f.length)
	case cutOffLeader:
		r.Peers.Isolate(c.ID)
		pause(ctx, f.length)
		r.Peers.Heal(c.ID)
		return c.ID, nil
	}
	c.Kill()
	pause(ctx, f.length)
	return c.ID, c.Restart()
}

func (r *run) hitSender(ctx context.Context, i int, f fault) error {
	if err := r.checkSender(i); err != nil {
		return err
	}
	if f.kind == freezeSender {
		return freeze(ctx, r.senders[i], f.length)
	}
	if r.senders[i].Kill(); f.kind == loseJournal {
		if err := os.RemoveAll(r.mirrorState()); err != nil {
			return err
		}
	}
	pause(ctx, f.length)
	return r.startSender(i)
}

func (r *run) checkSender(i int) error {
	if sender := r.senders[i]; !sender.Running() {
		return fmt.Errorf("%s ended by itself\n%s", senderName(i), sender.LogTail())
	}
	return nil
}
