package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/ledger"
)

// inspectInterval is how often the leader asks the members how they are.
const inspectInterval = 3 * time.Second

// inspectMembers keeps a term's findings current, so that no status waits for a member that is down.
// Raft's heartbeats are not enough, because a member whose disk is full still answers them.
func (c *coordinator) inspectMembers(ctx context.Context, t *term) {
	for again := true; again; again = await(ctx, time.After(inspectInterval)) {
		findings := c.node.Inspect(ctx)
		c.replica.with(func(*ledger.Ledger) { t.findings = findings })
	}
}

// nodesOfLeader describes the members. Raft's heartbeats decide which are reachable, and the findings add why not.
func (c *coordinator) nodesOfLeader(findings []cluster.Finding, now time.Time) (nodes []api.Node) {
	for _, m := range c.node.Members() {
		f := cluster.Finding{Member: m}
		if i := slices.IndexFunc(findings, func(f cluster.Finding) bool { return f.Peer == m.Peer }); i >= 0 {
			f = findings[i]
		}
		node := api.Node{ID: m.ID, Address: m.Address, State: "follower", LastSeen: c.memory.lastSeen(m)}
		switch {
		case m.ID == c.Node.ID:
			node.State, node.LastSeen, node.Problem = "leader", now, c.diskProblem()
		case m.Unreachable:
			node.State, node.Problem = "unreachable", cmp.Or(problemOf(f), unreachableProblem(m.Peer))
		case f.DiskFull:
			node.Problem = fullDiskProblem(m.ID)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// nodesWithoutLeader asks each member now.
func (c *coordinator) nodesWithoutLeader(ctx context.Context) (nodes []api.Node) {
	for _, f := range c.node.Inspect(ctx) {
		node := api.Node{ID: f.ID, Address: f.Address, State: "reachable", LastSeen: c.memory.lastSeen(f.Member), Problem: problemOf(f)}
		if f.Condition == cluster.Silent {
			node.State = "unreachable"
		} else if f.Condition == cluster.Empty && c.node.ClusterID() == "" {
			node.Problem = "" // all nodes are empty until the cluster has formed
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func problemOf(f cluster.Finding) string {
	switch {
	case f.DiskFull:
		return fullDiskProblem(f.ID)
	case f.Condition == cluster.Silent:
		return unreachableProblem(f.Peer)
	case f.Condition == cluster.Empty:
		return fmt.Sprintf("coordinator %s has lost its data: remove it from the cluster, and add it again", f.ID)
	case f.Condition == cluster.Foreign:
		return fmt.Sprintf("coordinator %s holds another cluster's data: remove it from the cluster", f.ID)
	}
	return ""
}

func unreachableProblem(p cluster.Peer) string {
	return fmt.Sprintf("coordinator %s cannot be reached at %s", p.ID, p.Address)
}

func fullDiskProblem(id string) string {
	return fmt.Sprintf("the disk of coordinator %s is full, so its Raft log cannot grow", id)
}

// diskProblem says that this node's disk is full, or is empty.
func (c *coordinator) diskProblem() string {
	switch {
	case !c.node.DiskFull():
		return ""
	case c.standalone != nil:
		return "the disk of the state directory is full, so the ledger cannot record anything"
	}
	return fullDiskProblem(c.Node.ID)
}
