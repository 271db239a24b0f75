package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
)

const (
	titleReceive = "4 files of 1 GiB into a directory"

	idleLimit = 60 // MiB

	// restTime is how long a receiver has had nothing to do when it counts as idle.
	restTime = 10 * time.Second
)

// measureReceive sets a receiver against the bare consumer, in the faster of its two ways to sync.
func measureReceive(ctx context.Context, s *site) error {
	from, err := s.newFolder(4, s.scaled(gib))
	if err != nil {
		return err
	}
	return s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
		if err := errors.Join(r.Send(ctx, from.dir), os.RemoveAll(from.dir)); err != nil {
			return err
		}
		return r.repeat(func() error {
			var received, late, eager report.Cost
			err := r.alternate(func() (err error) {
				received, err = r.receiveWarm(ctx, from.files)
				return err
			}, func() (err error) {
				late, err = r.consume(ctx, titleReceive+": bare consumer, syncing each once", "write", from.files)
				return err
			}, func() (err error) {
				eager, err = r.consume(ctx, titleReceive+": bare consumer, syncing all the while", "flush", from.files)
				return err
			})
			s.sheet.Read(ratio("Draining "+titleReceive+", against the faster bare consumer", report.AtLeast, 0.8), received.Rate()/max(late.Rate(), eager.Rate()))
			return err
		})
	})
}

func (r *round) receiveWarm(ctx context.Context, files []*file) (report.Cost, error) {
	if err := r.warmTopic(r.Topic); err != nil {
		return report.Cost{}, err
	}
	receiver, cost, err := r.receive(ctx, titleReceive+": chunkline receive", files)
	if err != nil {
		return cost, err
	}
	written, err := procFigure(receiver, "io", "write_bytes")
	if err == nil && written < cost.Bytes {
		err = fmt.Errorf("the kernel counted %d bytes written for %d delivered: is %s on a disk?", written, cost.Bytes, r.Dir)
	}
	r.sheet.Read(most("Bytes that the receiver writes to disk for each delivered", 1.02, ""), float64(written)/float64(cost.Bytes))
	r.sheet.Read(most("Its peak memory meanwhile", memoryLimit, " MiB"), peakOf(cost, "receiver"))
	return cost, errors.Join(err, r.discard(ctx, receiver), r.checkAndEmpty(files))
}

// measureReceiveMemory looks at receivers that have had nothing to do, and at others during and after a backlog of one huge file.
func measureReceiveMemory(ctx context.Context, s *site) error {
	return s.kafkaRound(ctx, func(ctx context.Context, r *round) error {
		files := newFiles(1, s.scaled(10*gib), chunkSize)
		// Once in Kafka and once at the destination.
		if err := needDisk(r.Dir, 2*files[0].Size+gib); err != nil {
			return err
		}
		if err := r.repeat(func() error { return r.idleWhenNew(ctx) }); err != nil {
			return err
		}
		if err := r.fill(ctx, defaultPartitions, files); err != nil {
			return err
		}
		return r.repeat(func() error {
			receiver, cost, err := r.receive(ctx, "Receiving a file of 10 GiB", files)
			if err != nil {
				return err
			}
			s.sheet.Read(most("A receiver's peak memory, a file of 10 GiB", memoryLimit, " MiB"), peakOf(cost, "receiver"))
			checked := make(chan error)
			go func() { checked <- r.checkDirectory(files) }()
			return errors.Join(r.readIdle(ctx, "Its memory 10 s later", receiver), <-checked, r.discard(ctx, receiver), os.RemoveAll(r.Directory))
		})
	})
}

func (r *round) idleWhenNew(ctx context.Context) error {
	receiver, err := r.startReceiver()
	if err == nil {
		err = r.awaitMember(ctx)
	}
	if err != nil {
		return err
	}
	return errors.Join(r.readIdle(ctx, "A new receiver's memory, idle", receiver), r.discard(ctx, receiver), os.RemoveAll(r.Directory))
}

// startReceiver starts a new one with the default settings. It must run until it is discarded.
func (r *round) startReceiver() (*rig.Process, error) {
	r.Group = "receiver-" + rand.Text()
	return r.Spawn("receiver", r.chunkline, r.kafka.Env(), "receive", r.Directory, "--topic", r.Topic, "--group", r.Group, "--state-dir", r.receiverState())
}

func (r *round) receiverState() string { return filepath.Join(r.Dir, "state") }

// discard stops a receiver and removes its state and its events, so that the next finds the whole backlog.
func (r *round) discard(ctx context.Context, receiver *rig.Process) error {
	if err := errors.Join(receiver.Stop(time.Minute), os.RemoveAll(r.receiverState())); err != nil {
		return err
	}
	ends, err := r.Admin.ListEndOffsets(ctx, r.Topic+".events")
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	deleted, err := r.Admin.DeleteRecords(ctx, ends.Offsets())
	return errors.Join(err, deleted.Error())
}

// receive starts a receiver on a topic that holds just these files, and leaves it running.
// The time runs from before the start of its process until every file's event has arrived.
func (r *round) receive(ctx context.Context, name string, files []*file) (receiver *rig.Process, cost report.Cost, err error) {
	cost, err = r.trial(ctx, name, withKafka, totalSize(files), func(m *meter) (err error) {
		if receiver, err = r.startReceiver(); err != nil {
			return err
		}
		m.watch("receiver", receiver)
		running, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			select {
			case <-receiver.Done():
				cancel()
			case <-running.Done():
			}
		}()
		return r.awaitPublished(running, len(files))
	})
	return receiver, cost, err
}

// consume has the bare consumer drain the topic, as "write" or as "flush".
func (r *round) consume(ctx context.Context, name, mode string, files []*file) (report.Cost, error) {
	if err := r.warmTopic(r.Topic); err != nil {
		return report.Cost{}, err
	}
	cost, err := r.trial(ctx, name, withKafka, totalSize(files), func(m *meter) error {
		process, err := r.Spawn("consumer", r.bare, r.kafka.Env(), mode, r.Topic, r.Directory, strconv.Itoa(len(files)))
		return m.finish("consumer", process, err)
	})
	if err != nil {
		return cost, err
	}
	return cost, r.checkAndEmpty(files)
}

// checkAndEmpty compares the delivered files, and removes them, so that the next trial finds the disk and the cache as this one did.
func (r *round) checkAndEmpty(files []*file) error {
	return errors.Join(r.checkDirectory(files), os.RemoveAll(r.Directory))
}

func (r *round) checkDirectory(files []*file) error {
	for _, f := range files {
		sum, err := sumOf(filepath.Join(r.Directory, f.Path))
		if err == nil {
			err = f.compare(sum.Size, sum.CRC)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *round) awaitMember(ctx context.Context) error {
	return r.Await(ctx, "the receiver to join its group", func() error {
		groups, err := r.Admin.DescribeGroups(ctx, r.Group)
		if state := groups[r.Group].State; err == nil && state != "Stable" {
			return fmt.Errorf("the group is %q", state)
		}
		return err
	})
}

// readIdle notes what a process has resident after restTime.
func (r *round) readIdle(ctx context.Context, what string, p *rig.Process) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(restTime):
	}
	resident, err := procFigure(p, "status", "VmRSS")
	r.sheet.Read(most(what, idleLimit, " MiB"), float64(resident*kib)/mib)
	return err
}
