package cluster

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

var (
	keyDirectory = []byte("chunkline.directory")
	keyCharter   = []byte("chunkline.charter")
)

// charter says which cluster a data directory belongs to. A node without one
// is empty: it takes no Raft connection, so it neither votes nor acknowledges.
type charter struct {
	Cluster string `json:"cluster"`
	// Founders are the first members. Nodes that were added do not know them.
	Founders []founder `json:"founders,omitempty"`
	// Recovering is set until Recover has finished.
	Recovering bool `json:"recovering,omitempty"`
}

// founder is a node with the very directory that it had when the cluster was
// formed. Raft relies on a node to remember its votes and its log, so the same
// id on another directory is a stranger.
type founder struct {
	Peer
	Directory string `json:"directory"`
}

func randomID() string { return strings.ToLower(rand.Text()[:12]) }

func (s *store) charter() (c charter, err error) {
	data, err := s.bolt.Get(keyCharter)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		// A log without a charter is older than charters, and so are its peers' logs.
		used, err := raft.HasExistingState(s.log, s.bolt, s.snapshots)
		if used {
			c.Cluster = "unnamed"
		}
		return c, err
	}
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil {
		return c, fmt.Errorf("read the cluster's id: %w", err)
	}
	return c, nil
}

func (s *store) setCharter(c charter) error {
	data, err := json.Marshal(c)
	if err == nil {
		err = s.bolt.Set(keyCharter, data)
	}
	if err != nil {
		return fmt.Errorf("store the cluster's id: %w", err)
	}
	return nil
}

// ClusterID is empty while the node belongs to no cluster.
func (n *Node[R]) ClusterID() string { return n.charter.Load().Cluster }

// adopt makes an empty node part of a cluster.
func (n *Node[R]) adopt(c charter) error {
	n.adopting.Lock()
	defer n.adopting.Unlock()
	switch own := n.ClusterID(); {
	case own == c.Cluster:
		return nil
	case own != "":
		return refusef("%s belongs to another cluster, %s", n.config.ID, own)
	}
	if err := n.store.setCharter(c); err != nil {
		return err
	}
	n.config.Log.Info("joining the cluster", "cluster", c.Cluster)
	return n.enter(c)
}

// enter opens the node to its cluster, after giving a founder the first entry
// of its log if it has none yet.
func (n *Node[R]) enter(c charter) error {
	var first raft.Configuration
	for _, f := range c.Founders {
		first.Servers = append(first.Servers, f.server())
	}
	if len(first.Servers) > 0 {
		if err := n.raft.BootstrapCluster(first).Error(); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
			return fmt.Errorf("form the cluster: %w", err)
		}
	}
	n.charter.Store(&c)
	return nil
}
