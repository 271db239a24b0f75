package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Refusal is a change that would fail or do harm, however often it is tried.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

func refusef(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// changeMembership runs f while no other change runs, and only when all earlier changes have been committed.
func (n *Node[R]) changeMembership(ctx context.Context, f func() error) error {
	// A mutex would deadlock here: the change under way may be waiting for the caller's term to end.
	select {
	case n.changing <- struct{}{}:
		defer func() { <-n.changing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := n.barrier(ctx); err != nil {
		return err
	}
	return f()
}

// Add takes a running node one step into the cluster, or gives a member a new address. A new node first joins as a
// non-voter, so that commits never wait for it to catch up. Call Add again until it is a Voter.
func (n *Node[R]) Add(ctx context.Context, p Peer) error {
	id, address := raft.ServerID(p.ID), raft.ServerAddress(p.Address)
	committed := n.raft.CommitIndex()
	return n.changeMembership(ctx, func() error {
		if slices.ContainsFunc(n.Members(), func(m Member) bool { return m.Address == p.Address && m.ID != p.ID }) {
			return refusef("another member has the address %s: remove it first", p.Address)
		}
		m, member := n.member(p.ID)
		found := n.callPeer(ctx, p, http.MethodGet, nil)
		switch theirs := found.info.Identity.Cluster; {
		case found.err != nil:
			return refusef("start the node before adding it: %v", found.err)
		case found.info.Version < n.config.MinVersion():
			return refusef("%s is too old: it does not support format %d, which this cluster uses: upgrade it, and then add it", p.ID, n.config.MinVersion())
		case theirs == "" && member:
			// It has forgotten its votes and its log, so its removal must be committed first. After that, the
			// members that have not heard of the removal are no majority even with its vote.
			return refusef("%s is a member that has lost its data: remove it, and then add it", p.ID)
		case theirs == "":
			if err := n.requestJoin(ctx, found); err != nil {
				return err
			}
		case theirs != n.ClusterID():
			return refusef("%s holds another cluster, %s: start it on an empty data directory, with this cluster's nodes in --peers", p.ID, theirs)
		}
		switch {
		case !member || m.Address != p.Address:
			// AddNonvoter does not demote a voter, so this also serves for a change of address.
			return n.await(ctx, func() raft.Future { return n.raft.AddNonvoter(id, address, 0, 0) })
		case !m.Voter && found.info.LastIndex >= committed:
			return n.await(ctx, func() raft.Future { return n.raft.AddVoter(id, address, 0, 0) })
		}
		return nil
	})
}

func (n *Node[R]) requestJoin(ctx context.Context, empty peerStatus) error {
	body, err := json.Marshal(joinRequest{n.ClusterID(), empty.info.Directory})
	if err != nil {
		return err
	}
	return n.callPeer(ctx, empty.Peer, http.MethodPost, body).err
}

// Remove takes a node out of the cluster, if it is in it, unless the rest would
// have no majority.
func (n *Node[R]) Remove(ctx context.Context, id string) error {
	return n.changeMembership(ctx, func() error {
		if _, member := n.member(id); !member {
			return nil
		}
		voters, present := 0, 0
		for _, f := range n.Inspect(ctx) {
			if f.Voter && f.ID != id {
				voters++
				if f.Condition == Present {
					present++
				}
			}
		}
		switch {
		case voters == 0:
			return refusef("%s is the last node", id)
		case present <= voters/2:
			return refusef("without %s only %d of %d nodes would be up, which is no majority: remove those that are down first", id, present, voters)
		}
		return n.await(ctx, func() raft.Future { return n.raft.RemoveServer(raft.ServerID(id), 0, 0) })
	})
}

// TransferTo transfers leadership to a voting member.
func (n *Node[R]) TransferTo(ctx context.Context, id string) error {
	m, member := n.member(id)
	switch {
	case id == n.config.ID:
		return n.Verify(ctx)
	case !member || !m.Voter:
		return refusef("%q is not a voting member", id)
	}
	// Raft accepts no entry during a transfer, so check first that the target can take over.
	switch found := n.callPeer(ctx, m.Peer, http.MethodGet, nil); {
	case found.err != nil:
		return refusef("cannot pass the lead to %v", found.err)
	case found.info.Identity.Cluster != n.ClusterID():
		return refusef("%s does not hold this cluster's data", id)
	case found.info.DiskFull:
		return refusef("cannot pass the lead to %s, whose disk is full", id)
	}
	return n.transfer(ctx, m.Peer)
}

func (n *Node[R]) transfer(ctx context.Context, to Peer) error {
	s := to.server()
	return n.await(ctx, func() raft.Future { return n.raft.LeadershipTransferToServer(s.ID, s.Address) })
}

// HandOver transfers leadership to any other voter, if this node leads. It returns only once there is a new
// leader, since the successor may need this node's vote.
func (n *Node[R]) HandOver(ctx context.Context) error {
	others := slices.DeleteFunc(n.Members(), func(m Member) bool { return m.ID == n.config.ID || !m.Voter })
	if n.raft.State() != raft.Leader || len(others) == 0 {
		return nil
	}
	// Raft chooses by the length of the log, and so may choose a node that is down.
	up := slices.DeleteFunc(slices.Clone(others), func(m Member) bool { return m.Unreachable })
	var err error
	if len(up) > 0 && len(up) < len(others) {
		err = n.transfer(ctx, up[0].Peer)
	} else {
		err = n.await(ctx, n.raft.LeadershipTransfer)
	}
	for _, hasLeader := n.Leader(); err == nil && !hasLeader; _, hasLeader = n.Leader() {
		if !sleep(successorPoll, ctx.Done()) {
			return fmt.Errorf("wait for the next leader: %w", ctx.Err())
		}
	}
	return err
}

const successorPoll = 10 * time.Millisecond

// WhenSupported calls f if every member, voter or not, says that it can apply
// the given version. No node is added meanwhile, so f may commit the first entry
// that needs it. Otherwise WhenSupported returns the members that did not say so.
func (n *Node[R]) WhenSupported(ctx context.Context, version uint32, f func() error) (behind []Finding, err error) {
	// Check once without the lock, so that waiting for an unreachable node does not block its removal.
	if behind = n.outdatedMembers(ctx, version); len(behind) > 0 {
		return behind, ctx.Err()
	}
	err = n.changeMembership(ctx, func() error {
		if behind = n.outdatedMembers(ctx, version); len(behind) > 0 {
			return ctx.Err()
		}
		return f()
	})
	return behind, err
}

// outdatedMembers returns the members that may not support version. An Empty member is trusted to report its own
// version, since it is either an initial member that has yet to join, or a node that Add will check.
func (n *Node[R]) outdatedMembers(ctx context.Context, version uint32) []Finding {
	return slices.DeleteFunc(n.Inspect(ctx), func(f Finding) bool { return f.Version >= version && f.Condition != Foreign })
}
