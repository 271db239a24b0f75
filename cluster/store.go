package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
)

// format is the layout of a data directory. Entries and snapshots carry their
// own versions.
const format = "1"

const logFile = "raft.db"

var (
	keyFormat = []byte("chunkline.format")
	keyNode   = []byte("chunkline.node")
)

// store is a node's data directory.
type store struct {
	// directoryID is random. It tells this directory from one that the same node gets after losing its data.
	directoryID string
	bolt        *database
	log         raft.LogStore
	snapshots   raft.SnapshotStore
}

func openStore(dir, id string, logger hclog.Logger) (*store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	bolt, err := openDatabase(raftboltdb.Options{
		Path:        filepath.Join(dir, logFile),
		BoltOptions: &bbolt.Options{Timeout: 100 * time.Millisecond, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, fmt.Errorf("the data directory %s is in use by another process", dir)
	} else if err != nil {
		return nil, fmt.Errorf("open the Raft log in %s: %w", dir, err)
	}
	s := &store{bolt: bolt}
	if err := s.open(dir, id, logger); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", dir, err), bolt.Close())
	}
	return s, nil
}

func (s *store) open(dir, id string, logger hclog.Logger) (err error) {
	if found, err := s.getOrSet(keyFormat, format); err != nil {
		return err
	} else if found != format {
		return fmt.Errorf("it has format %s and this release reads %s: upgrade this node", found, format)
	}
	if found, err := s.getOrSet(keyNode, id); err != nil {
		return err
	} else if found != id {
		return fmt.Errorf("it belongs to node %q, not %q", found, id)
	}
	if s.directoryID, err = s.getOrSet(keyDirectory, RandomID()); err != nil {
		return err
	}
	if s.log, err = raft.NewLogCache(128, s.bolt); err != nil {
		return err
	}
	s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, 2, logger)
	return err
}

// getOrSet returns the value of key, which is set to value if it has none.
func (s *store) getOrSet(key []byte, value string) (string, error) {
	found, err := s.bolt.Get(key)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return value, s.bolt.Set(key, []byte(value))
	}
	return string(found), err
}

// dropSuperseded removes the entries below the newest snapshot, unless the log
// leads up to it. Raft would keep some for followers to catch up from, although
// a former leader's may never have been committed.
func (s *store) dropSuperseded() error {
	snapshots, err := s.snapshots.List()
	if err != nil || len(snapshots) == 0 {
		return err
	}
	newest := snapshots[0]
	first, err := s.log.FirstIndex()
	if err != nil || first == 0 || first > newest.Index {
		return err
	}
	var entry raft.Log
	switch err := s.log.GetLog(newest.Index, &entry); {
	case err == nil && entry.Term == newest.Term:
		return nil
	case err != nil && !errors.Is(err, raft.ErrLogNotFound):
		return err
	}
	return s.log.DeleteRange(first, newest.Index)
}

func (s *store) close() error { return s.bolt.Close() }
