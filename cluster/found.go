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
	var said string
	var saidAt time.Time
	for wait := 20 * time.Millisecond; n.ClusterID() == ""; wait = min(2*wait, 400*time.Millisecond) {
		c, obstacle := decide(n.report(), n.survey(ctx, n.config.Peers))
		if ctx.Err() != nil || n.ClusterID() != "" {
			break
		}
		if obstacle == "" {
			return n.adopt(c)
		}
		n.obstacle.Store(&obstacle)
		if since := time.Since(saidAt); since > repeatAfter || obstacle != said && since > time.Second {
			said, saidAt = obstacle, time.Now()
			n.config.Log.Warn("waiting", "reason", obstacle)
		}
		pause(wait, ctx.Done())
	}
	return nil //nolint:nilerr // a node that was told to stop has not failed
}

// decide returns the charter for an empty node, or else what it waits for.
//
// A cluster is formed only when every peer has been seen empty, since one that
// is silent may hold the old one. Only the peer with the lowest id forms it, so
// that there is one; the others find themselves among its founders.
func decide(self report, peers []sighting) (_ charter, obstacle string) {
	var holder *sighting
	for _, p := range peers {
		if slices.ContainsFunc(p.report.Charter.Founders, func(f founder) bool { return f.ID == self.ID && f.Directory == self.Directory }) {
			return p.report.Charter, ""
		}
		if holder == nil && p.report.Charter.Cluster != "" {
			holder = &p
		}
	}
	if holder != nil {
		return charter{}, fmt.Sprintf("this node is empty and %s holds cluster %s: run chunkline cluster add for %s, after chunkline cluster remove if it is still listed",
			holder.ID, holder.report.Charter.Cluster, self.ID)
	}
	c := charter{Cluster: randomID()}
	for _, p := range peers {
		switch {
		case p.err != nil:
			return charter{}, fmt.Sprintf("a new cluster is formed only when all its peers are up: %v", p.err)
		case !slices.Equal(byID(p.report.Peers), byID(self.Peers)):
			return charter{}, fmt.Sprintf("%s was started with other peers: give every node the same --peers", p.ID)
		}
		c.Founders = append(c.Founders, founder{p.Peer, p.report.Directory})
	}
	if first := byID(self.Peers)[0]; first.ID != self.ID {
		return charter{}, first.ID + " has yet to form the cluster"
	}
	return c, ""
}

func byID(peers []Peer) []Peer {
	return slices.SortedFunc(slices.Values(peers), func(a, b Peer) int { return strings.Compare(a.ID, b.ID) })
}

// Outside says why the node is no member of a cluster, or returns "" if it is one.
func (n *Node[R]) Outside() string {
	if n.ClusterID() == "" {
		return *n.obstacle.Load()
	}
	if _, member := n.member(n.config.ID); !member {
		return "this node has been removed from its cluster: chunkline cluster add takes it back"
	}
	return ""
}
