package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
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
	disk  volume // holds the destination and the state directory
	files fileIdentities

	mu        sync.Mutex // held through each fault of the process
	process   *rig.Process
	starts    int
	fullExits int
	peak      int64 // resident bytes
	commits   []commit
}

// commit is the group's offsets at some time.
type commit struct {
	at      time.Time
	offsets kadm.Offsets
}

func (v *receiver) stateDir() string { return v.disk.path("state") }

// startWithReceiver starts Kafka and the receiver.
func (r *run) startWithReceiver(ctx context.Context, program string) (err error) {
	startKafka := services.StartApacheKafka
	if r.brokers > 1 {
		startKafka = services.StartApacheCluster
	}
	if r.kafka, err = startKafka(ctx, filepath.Join(r.dir, dataFolder, "kafka")); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() error { r.kafka.Kill(); return nil })
	addr, err := services.FreeAddr()
	if err != nil {
		return err
	}
	r.receiver = &receiver{Server: rig.Server{URL: "http://" + addr}, disk: volume(filepath.Join(r.dir, dataFolder, "disk"))}
	if err := r.receiver.disk.mount(); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.receiver.disk.unmount)
	config := rig.Config{Program: program, Services: &services.Set{Kafka: r.kafka}, Dir: filepath.Join(r.dir, logFolder), Partitions: partitions}
	if r.Pipeline, err = rig.StartKafkaOnly(ctx, config, r.receiver.disk.path("delivered")); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, r.Close)
	if err := r.CreateTopic(ctx, r.eventsTopic(), 1); err != nil {
		return err
	}
	if r.API, err = api.NewClient([]string{r.receiver.URL}); err != nil {
		return err
	}
	if err := r.startReceiver(); err != nil {
		return err
	}
	return r.AwaitWorkers(ctx, 1)
}

func (r *run) startReceiver() error {
	v := r.receiver
	// Every other time it comes back as it would be at the end of a long link.
	process, err := r.Command("receive", r.Directory, "--state-dir", v.stateDir(), "--group", r.Group,
		"--listen", strings.TrimPrefix(v.URL, "http://"), "--lease", lease.String(), "--session-timeout", "3s",
		"--linger", "1s", "--memory", fmt.Sprint(memoryBudget>>20, "MiB"), "--connections", []string{"auto", "4"}[v.starts%2])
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
func (r *run) revive() error {
	switch v := r.receiver; {
	case v.process.Running():
		return v.checkMemory()
	case v.foundNoRoomToBegin():
		v.fullExits++
		return r.startReceiver()
	default:
		return fmt.Errorf("the receiver ended by itself\n%s", v.process.LogTail())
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
func (r *run) supervise(ctx context.Context) (err error) {
	for err == nil && pause(ctx, 500*time.Millisecond) {
		r.receiver.mu.Lock()
		err = r.revive()
		r.receiver.mu.Unlock()
	}
	return err
}

func (r *run) hitReceiver(ctx context.Context, f fault) error {
	v := r.receiver
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := r.revive(); err != nil {
		return err
	}
	switch f.kind {
	case freezeReceiver:
		if err := freeze(ctx, v.process, f.length); v.process.Running() {
			return err
		}
		return r.revive()
	case stopReceiver:
		if err := r.terminateReceiver(ctx); err != nil {
			return err
		}
	case loseState:
		v.process.Kill()
		if err := os.RemoveAll(v.stateDir()); err != nil {
			return err
		}
		r.trimBeforeRereading(ctx)
	default:
		v.process.Kill()
	}
	pause(ctx, f.length)
	return r.startReceiver()
}

// terminateReceiver fails unless the receiver leaves cleanly, or found no room to begin. It catches signals by the time that it answers.
func (r *run) terminateReceiver(ctx context.Context) error {
	v := r.receiver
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
func (r *run) trimBeforeRereading(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	v := r.receiver
	if offsets, err := r.Committed(ctx); err == nil {
		v.commits = append(v.commits, commit{time.Now(), offsets})
	}
	for len(v.commits) > 0 && time.Since(v.commits[0].at) > keepRecords {
		_, _ = r.Admin.DeleteRecords(ctx, v.commits[0].offsets)
		v.commits = v.commits[1:]
	}
}
