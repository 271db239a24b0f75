package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
)

// Recover makes a stopped node the only member of a cluster with a new id, for
// when a majority is lost for good. All of its log counts as committed. Once the
// machine has applied that, amend may change it; the result is the state that
// nodes added later start from.
func Recover[R comparable](c Config, machine Machine[R], amend func()) (id string, err error) {
	self, err := c.self()
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(c.Dir, logFile)); err != nil {
		return "", fmt.Errorf("%s is no coordinator's data directory: %w", c.Dir, err)
	}
	logger := newRaftLogger(c)
	s, err := openStore(c.Dir, c.ID, logger)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if used, err := raft.HasExistingState(s.log, s.bolt, s.snapshots); err != nil || !used {
		return "", errors.Join(fmt.Errorf("%s holds nothing to recover: use a node that has data, or restore a backup", c.Dir), err)
	}

	id = RandomID()
	if err := s.setIdentity(identity{Cluster: id, Recovering: true}); err != nil {
		return "", err
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(c.ID), logger
	_, transport := raft.NewInmemTransport("") // it only encodes the address
	defer transport.Close()
	amended := recoveryFSM[R]{newFSM(machine, s.dropSuperseded), amend}
	alone := raft.Configuration{Servers: []raft.Server{self.server()}}
	if err := raft.RecoverCluster(config, amended, s.log, s.bolt, s.snapshots, transport, alone); err != nil {
		return "", errors.Join(fmt.Errorf("recover %s: %w", c.Dir, err), amended.failure())
	}
	return id, s.setIdentity(identity{Cluster: id})
}

// recoveryFSM calls amend just before the snapshot. It relies on raft.RecoverCluster taking exactly one snapshot,
// after the last entry.
type recoveryFSM[R comparable] struct {
	*fsm[R]
	amend func()
}

func (a recoveryFSM[R]) Snapshot() (raft.FSMSnapshot, error) {
	a.incoming = nil // its end will never come
	a.amend()
	return a.fsm.Snapshot()
}
