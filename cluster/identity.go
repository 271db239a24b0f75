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
	keyIdentity  = []byte("chunkline.charter")
)

// identity says which cluster a data directory belongs to. A node without one is called empty: it accepts no Raft
// connection, so it neither votes nor acknowledges entries. The stored key and the JSON field are "charter".
type identity struct {
	Cluster string `json:"cluster"`
	// InitialMembers is the bootstrap configuration. It is empty on nodes that were added later.
	InitialMembers []initialMember `json:"founders,omitempty"`
	// Recovering is set until Recover has finished.
	Recovering bool `json:"recovering,omitempty"`
}

// initialMember is a node together with the id of the data directory that it had at bootstrap. Raft relies on a
// node to remember its votes and its log, so the same node id on another directory is not this member.
type initialMember struct {
	Peer
	Directory string `json:"directory"`
}

// RandomID returns a new name for a cluster, a data directory or the like.
func RandomID() string { return strings.ToLower(rand.Text()[:12]) }

func (s *store) identity() (c identity, err error) {
	data, err := s.bolt.Get(keyIdentity)
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		// This directory is new, or was written before identities were stored. In that case its peers have none
		// either.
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

func (s *store) setIdentity(c identity) error {
	data, err := json.Marshal(c)
	if err == nil {
		err = s.bolt.Set(keyIdentity, data)
	}
	if err != nil {
		return fmt.Errorf("store the cluster's id: %w", err)
	}
	return nil
}

// ClusterID is empty while the node belongs to no cluster.
func (n *Node[R]) ClusterID() string { return n.identity.Load().Cluster }

// join durably makes an empty node part of a cluster.
func (n *Node[R]) join(c identity) error {
	n.joinMu.Lock()
	defer n.joinMu.Unlock()
	switch own := n.ClusterID(); {
	case own == c.Cluster:
		return nil
	case own != "":
		return refusef("%s belongs to another cluster, %s", n.config.ID, own)
	}
	if err := n.store.setIdentity(c); err != nil {
		return err
	}
	n.config.Log.Info("joining the cluster", "cluster", c.Cluster)
	return n.bootstrap(c)
}

// bootstrap writes the initial configuration to an initial member's log, unless that has entries already. It then
// sets the node's identity, which lets Raft connections in.
func (n *Node[R]) bootstrap(c identity) error {
	var first raft.Configuration
	for _, f := range c.InitialMembers {
		first.Servers = append(first.Servers, f.server())
	}
	if len(first.Servers) > 0 {
		if err := n.raft.BootstrapCluster(first).Error(); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
			return fmt.Errorf("form the cluster: %w", err)
		}
	}
	n.identity.Store(&c)
	return nil
}
