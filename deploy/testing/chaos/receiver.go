package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// A receiver's --memory, and the most that it may have resident with that.
const (
	memoryBudget = 128 << 20
	memoryLimit  = memoryBudget + 128<<20
)

// receiver is `chunkline receive`, across its restarts.
type receiver struct {
	rig.Server
	*destination
	group   string
	flags   []string
	api     *api.Client
	disk    volume       // holds the destination and the state directory
	batches atomic.Int64 // that its reader has found complete

	mu        sync.Mutex // held through each fault of the process
	process   *rig.Process
	starts    int
	fullExits int
	peak      int64 // resident bytes
	commits   []commit
	gaps      int   // absences in which Kafka deleted new records
	missed    int64 // those records
}

// commit is the group's offsets at some time.
type commit struct {
	at      time.Time
	offsets kadm.Offsets
}

func (v *receiver) stateDir() string { return v.disk.path("state") }

// startWithReceiver starts Kafka and one receiver, on a disk that can be filled.
func (r *run) startWithReceiver(ctx context.Context, program string) error {
	disk := volume(filepath.Join(r.dir, dataFolder, "disk"))
	if err := disk.mount(); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, disk.unmount)
	if err := r.startKafka(ctx, program, ""); err != nil {
		return err
	}
	if err := r.addReceiver(ctx, "the receiver", r.Group, disk); err != nil {
		return err
	}
	r.API = r.receivers[0].api
	return nil
}

// startKafka starts the brokers with further settings, and makes the topics.
func (r *run) startKafka(ctx context.Context, program, settings string) (err error) {
	start := services.StartApacheKafkaWith
	if r.brokers > 1 {
		start = services.StartApacheClusterWith
	}
	if r.kafka, err = start(ctx, filepath.Join(r.dir, dataFolder, "kafka"), settings); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() error { r.kafka.Kill(); return nil })
	config := rig.Config{Program: program, Services: &services.Set{Kafka: r.kafka}, Dir: filepath.Join(r.dir, logFolder), Partitions: partitions}
	if r.Pipeline, err = rig.StartKafkaOnly(ctx, config, ""); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.Close)
	return r.CreateTopic(ctx, r.eventsTopic(), 1)
}

// addReceiver returns once the receiver reads the topic.
func (r *run) addReceiver(ctx context.Context, name, group string, disk volume, flags ...string) error {
	addr, err := services.FreeAddr()
	if err != nil {
		return err
	}
	v := &receiver{
		Server: rig.Server{URL: "http://" + addr}, group: group, flags: flags, disk: disk,
		destination: &destination{name: name, dir: disk.path("delivered"), files: &fileIdentities{}, checker: newChecker()},
	}
	r.receivers, r.destinations = append(r.receivers, v), append(r.destinations, v.destination)
	if v.api, err = api.NewClient([]string{v.URL}); err != nil {
		return err
	}
	if err := r.startReceiver(v); err != nil {
		return err
	}
	return r.Await(ctx, name+" to read the topic", func() error {
		s, err := v.api.Status(ctx)
		if err == nil && (len(s.Workers) == 0 || len(s.Workers[0].Partitions) < partitions) {
			return fmt.Errorf("the status is %+v", s)
		}
		return err
	})
}

func (r *run) startReceiver(v *receiver) error {
	// Every other time it comes back as it would be at the end of a long link.
	process, err := r.Command("receive", append([]string{v.dir, "--state-dir", v.stateDir(), "--group", v.group,
		"--listen", strings.TrimPrefix(v.URL, "http://"), "--lease", lease.String(), "--session-timeout", "3s",
		"--linger", "1s", "--memory", fmt.Sprint(memoryBudget>>20, "MiB"), "--connections", []string{"auto", "4"}[v.starts%2]}, v.flags...)...)
	if err == nil {
		v.process, v.starts = process, v.starts+1
	}
	return err
}

// foundNoRoomToBegin reports whether the process has ended on a full disk before it had saved its
// state. Only a first start needs free space: after that a full disk must merely pause the receiver.
func (v *receiver) foundNoRoomToBegin() bool {
	if v.process.Running() {
		return false
	}
	if _, err := os.Stat(filepath.Join(v.stateDir(), "receiver.json")); err == nil {
		return false
	}
	log := strings.TrimSpace(v.process.Stderr())
	return strings.Contains(log[strings.LastIndexByte(log, '\n')+1:], syscall.ENOSPC.Error())
}

// revive starts the receiver again if it found no room to begin, as a service manager would.
// To end by itself for any other reason is a failure. The caller holds the receiver's lock.
func (r *run) revive(v *receiver) error {
	switch {
	case v.process.Running():
		return v.checkMemory()
	case v.foundNoRoomToBegin():
		v.fullExits++
		return r.startReceiver(v)
	default:
		return fmt.Errorf("%s ended by itself\n%s", v.name, v.process.LogTail())
	}
}

// checkMemory fails if the process has ever outgrown its budget. The race detector takes many times that.
func (v *receiver) checkMemory() error {
	if peak, err := v.process.PeakMemory(); err == nil { // or it has just ended
		v.peak = max(v.peak, peak)
	}
	if v.peak > memoryLimit && !rig.Racing() {
		return fmt.Errorf("the receiver had %d MiB resident, and may have %d", v.peak>>20, memoryLimit>>20)
	}
	return nil
}

// supervise keeps the receiver running between its faults, until ctx ends.
func (r *run) supervise(ctx context.Context, v *receiver) (err error) {
	for err == nil && pause(ctx, 500*time.Millisecond) {
		v.mu.Lock()
		err = r.revive(v)
		v.mu.Unlock()
	}
	return err
}

func (r *run) hitReceiver(ctx context.Context, v *receiver, f fault) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := r.revive(v); err != nil {
		return err
	}
	switch f.kind {
	case freezeReceiver:
		if err := freeze(ctx, v.process, f.length); v.process.Running() {
			return err
		}
		return r.revive(v)
	case stopReceiver:
		if err := r.terminateReceiver(ctx, v); err != nil {
			return err
		}
	case outlastRetention:
		if err := r.terminateReceiver(ctx, v); err != nil {
			return err
		}
		return errors.Join(r.stayAway(ctx, v, f.length), r.startReceiver(v))
	case missRecords:
		err := r.terminateReceiver(ctx, v)
		pause(ctx, f.length)
		r.deleteRecords(ctx)
		return errors.Join(err, r.startReceiver(v))
	case loseState:
		v.process.Kill()
		if err := os.RemoveAll(v.stateDir()); err != nil {
			return err
		}
		if r.oneProcess() {
			r.trimBeforeRereading(ctx, v)
		}
	default:
		v.process.Kill()
	}
	pause(ctx, f.length)
	return r.startReceiver(v)
}

// terminateReceiver fails unless the receiver leaves cleanly, or found no room to begin. It catches signals by the time that it answers.
func (r *run) terminateReceiver(ctx context.Context, v *receiver) error {
	if err := r.Await(ctx, "the receiver to start", func() error {
		if _, _, err := v.Get(ctx, "/healthz"); v.process.Running() {
			return err
		}
		return nil
	}); err != nil {
		return err
	}
	err := v.process.Stop(time.Minute)
	if err != nil && v.foundNoRoomToBegin() {
		v.fullExits++
		return nil
	}
	return err
}

// trimBeforeRereading stands in for trimTopic. A new ledger reads the topic from its start,
// whatever the group has committed, so records must not be deleted under it.
// Deleted now, they only make the topic begin in the middle of some files. Every path is
// rewritten within keepRecords, so its newest version stays. A turn that fails is made up for by the next.
func (r *run) trimBeforeRereading(ctx context.Context, v *receiver) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if offsets, err := r.Committed(ctx); err == nil {
		v.commits = append(v.commits, commit{time.Now(), offsets})
	}
	for len(v.commits) > 0 && time.Since(v.commits[0].at) > keepRecords {
		_, _ = r.Admin.DeleteRecords(ctx, v.commits[0].offsets)
		v.commits = v.commits[1:]
	}
}
