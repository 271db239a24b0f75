package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// fsm adapts a Machine to Raft. Once the machine has failed it is given no more entries, and no snapshot is taken,
// because that would record a stale state as current.
type fsm[R comparable] struct {
	machine Machine[R]
	// restoring is called before the machine takes a snapshot's state.
	restoring func() error
	// incoming collects the pieces of the state that Replace is sending. An ordinary entry between them shows that
	// the replacement was abandoned.
	incoming *bytes.Buffer
	// applied is the cost of replaying the entries that this process has applied, in bytes.
	applied atomic.Int64
	// failed ends at the first call of fail, and its cause is the machine's error.
	failed context.Context
	fail   context.CancelCauseFunc
}

type applyResult[R comparable] struct {
	result R
	err    error
}

func newFSM[R comparable](machine Machine[R], restoring func() error) *fsm[R] {
	failed, fail := context.WithCancelCause(context.Background())
	return &fsm[R]{machine: machine, restoring: restoring, failed: failed, fail: fail}
}

func (f *fsm[R]) failure() error { return context.Cause(f.failed) }

func (f *fsm[R]) Apply(entry *raft.Log) any {
	if err := f.failure(); err != nil {
		return applyResult[R]{err: err}
	}
	f.applied.Add(entryOverhead + int64(len(entry.Data)))
	if len(entry.Extensions) > 0 {
		return applyResult[R]{err: f.applyMarked(entry)}
	}
	f.incoming = nil
	result, err := f.machine.Apply(entry.Data)
	if err != nil {
		f.fail(fmt.Errorf("apply Raft entry %d: %w", entry.Index, err))
	}
	return applyResult[R]{result, err}
}

func (f *fsm[R]) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.failure(); err != nil {
		return nil, err
	}
	if f.incoming != nil {
		return nil, errIncoming
	}
	return snapshot(f.machine.Snapshot()), nil
}

func (f *fsm[R]) Restore(r io.ReadCloser) error {
	f.incoming = nil
	err := f.restoring()
	if err == nil {
		err = f.machine.Restore(r)
	}
	if err != nil {
		f.fail(fmt.Errorf("restore Raft snapshot: %w", err))
	}
	return err
}

type snapshot func(io.Writer) error

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}

const (
	// snapshotShare bounds the bytes of snapshot that are written for each byte of
	// log. With snapshots at fixed intervals an entry would cost more and more as
	// the state grows.
	snapshotShare = 4
	// entryOverhead is what an entry takes in the log besides its data.
	entryOverhead = 256
)

// takeSnapshots compacts the log whenever it has grown enough to be worth a snapshot.
func (n *Node[R]) takeSnapshots() {
	var covered int64 // the value of fsm.applied at the last snapshot
	for {
		// The jitter keeps the nodes from writing their snapshots at the same time.
		interval := 2 * n.config.ElectionTimeout
		if !sleep(interval+rand.N(interval), n.closing) {
			return
		}
		var index uint64
		var size int64
		if snapshots, err := n.store.snapshots.List(); err == nil && len(snapshots) > 0 {
			index, size = snapshots[0].Index, snapshots[0].Size
		}
		applied, last := n.fsm.applied.Load(), n.raft.LastIndex()
		if n.config.snapshotDue(last-min(index, last), applied-covered, size) && n.raft.Snapshot().Error() == nil { // Raft logs a failure
			covered = applied
		}
	}
}

// snapshotDue is given the entries and bytes of log since the last snapshot, and that one's size.
func (c Config) snapshotDue(entries uint64, log, snapshot int64) bool {
	return entries >= c.SnapshotEntries && log*snapshotShare >= snapshot
}
