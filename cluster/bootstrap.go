package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// awaitCluster returns once the node belongs to a cluster, or ctx ends.
func (n *Node[R]) awaitCluster(ctx context.Context) error {
	var logged string
	var loggedAt time.Time
	for wait := 20 * time.Millisecond; n.ClusterID() == ""; wait = min(2*wait, 400*time.Millisecond) {
		c, waitReason := planBootstrap(n.info(), n.queryPeers(ctx, n.config.Peers))
		if ctx.Err() != nil || n.ClusterID() != "" {
			break
		}
		if waitReason == "" {
			return n.join(c)
		}
		n.waitReason.Store(&waitReason)
		if since := time.Since(loggedAt); since > logRepeatInterval || waitReason != logged && since > time.Second {
			logged, loggedAt = waitReason, time.Now()
			n.config.Log.Warn("waiting", "reason", waitReason)
		}
		sleep(wait, ctx.Done())
	}
	return nil //nolint:nilerr // a node that was told to stop has not failed
}

// planBootstrap returns the cluster identity that an empty node should take, or else why it must wait.
//
// A cluster is formed only when every peer has been seen empty, since an unreachable one may hold an existing
// cluster. Only the peer with the lowest id forms it, so that there is exactly one. The others then find
// themselves among its initial members.
func planBootstrap(self nodeInfo, peers []peerStatus) (_ identity, waitReason string) {
	var holder *peerStatus
	for _, p := range peers {
		if slices.ContainsFunc(p.info.Identity.InitialMembers, func(f initialMember) bool { return f.ID == self.ID && f.Directory == self.Directory }) {
			return p.info.Identity, ""
		}
		if holder == nil && p.info.Identity.Cluster != "" {
			holder = &p
		}
	}
	if holder != nil {
		return identity{}, fmt.Sprintf("this node is empty and %s holds cluster %s: run chunkline cluster add for %s, after chunkline cluster remove if it is still listed",
			holder.ID, holder.info.Identity.Cluster, self.ID)
	}
	c := identity{Cluster: RandomID()}
	for _, p := range peers {
		switch {
		case p.err != nil:
			return identity{}, fmt.Sprintf("a new cluster is formed only when all its peers are up: %v", p.err)
		case !slices.Equal(byID(p.info.Peers), byID(self.Peers)):
			return identity{}, fmt.Sprintf("%s was started with other peers: give every node the same --peers", p.ID)
		}
		c.InitialMembers = append(c.InitialMembers, initialMember{p.Peer, p.info.Directory})
	}
	if first := byID(self.Peers)[0]; first.ID != self.ID {
		return identity{}, first.ID + " has yet to form the cluster"
	}
	return c, ""
}

func byID(peers []Peer) []Peer {
	return slices.SortedFunc(slices.Values(peers), func(a, b Peer) int { return strings.Compare(a.ID, b.ID) })
}

// Outside says why the node is no member of a cluster, or returns "" if it is one.
func (n *Node[R]) Outside() string {
	if n.ClusterID() == "" {
		return *n.waitReason.Load()
	}
	if _, member := n.member(n.config.ID); !member {
		return "this node has been removed from its cluster: chunkline cluster add takes it back"
	}
	return ""
}
