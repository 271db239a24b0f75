package cluster

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	spaceRetryInterval = 250 * time.Millisecond
	spaceProbeInterval = 2 * time.Second
	spaceProbeSize     = 64 << 10
)

// errDiskFull means that a node which waits for space takes no request meanwhile.
var errDiskFull = errors.New("the disk of the Raft log is full")

// DiskFull reports whether the disk of the data directory has no room for the Raft log.
func (n *Node[R]) DiskFull() bool {
	s := &n.fullDisk
	return s.waiting.Load() || s.appendFailed.Load() || s.probeFailed.Load()
}

// watchSpace finds a full disk, and its end, while the node has nothing to write.
func (n *Node[R]) watchSpace() {
	for sleep(spaceProbeInterval, n.closing) {
		full := isFull(probeSpace(filepath.Join(n.config.Dir, "space.probe")))
		if was := n.fullDisk.probeFailed.Swap(full); full && !was {
			n.config.Log.Warn("the disk of the data directory is full", "dir", n.config.Dir)
		}
	}
}

// probeSpace writes a file and removes it, because the free space that a file system reports ignores quotas.
func probeSpace(name string) error {
	return errors.Join(os.WriteFile(name, make([]byte, spaceProbeSize), 0o600), os.Remove(name))
}

// waitingStore makes writes to the Raft log wait while its disk is full. Without it,
// Raft steps down when it cannot append, and panics when it then cannot store its next term.
// Entries wait only in a cluster of one, since a leader that waits keeps others from taking over.
type waitingStore struct {
	raft.LogStore
	raft.StableStore
	alone    bool
	log      *slog.Logger
	stopping <-chan struct{}

	waiting atomic.Bool
	// These are set if the latest append, or the latest probe, found no space.
	appendFailed, probeFailed atomic.Bool
	// abandoned is set once the node has begun to stop during a wait. Nothing is written after that.
	abandoned atomic.Bool
}

func (s *waitingStore) write(try func() error) error {
	defer s.waiting.Store(false)
	for waited := false; !s.abandoned.Load(); waited = true {
		err := try()
		if !isFull(err) {
			if waited {
				s.log.Info("no longer waiting for space for the Raft log")
			}
			return err
		}
		if s.waiting.Store(true); !waited {
			s.log.Warn("waiting for space for the Raft log", "error", err)
		}
		if !sleep(spaceRetryInterval, s.stopping) {
			s.abandoned.Store(true)
		}
	}
	return errDiskFull
}

// isFull has to read the text, because bbolt does not wrap the error when it cannot grow its file.
func isFull(err error) bool {
	return err != nil && slices.ContainsFunc(fullErrors, func(full error) bool { return strings.Contains(err.Error(), full.Error()) })
}

func (s *waitingStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *waitingStore) StoreLogs(entries []*raft.Log) error {
	if s.alone || s.abandoned.Load() {
		return s.write(func() error { return s.LogStore.StoreLogs(entries) })
	}
	err := s.LogStore.StoreLogs(entries)
	s.appendFailed.Store(isFull(err))
	return err
}

func (s *waitingStore) Set(key, value []byte) error {
	return s.write(func() error { return s.StableStore.Set(key, value) })
}

// SetUint64 hides that the node has given up, which would make Raft panic. That is safe,
// since no entry will be stored under the term that was lost.
func (s *waitingStore) SetUint64(key []byte, value uint64) error {
	// Raft stores its term again while the node is being opened, when nothing could end a wait.
	if stored, err := s.GetUint64(key); err == nil && stored == value {
		return nil
	}
	if err := s.write(func() error { return s.StableStore.SetUint64(key, value) }); !errors.Is(err, errDiskFull) {
		return err
	}
	return nil
}
