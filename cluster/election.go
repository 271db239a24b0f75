package cluster

import (
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// pooledConnections is how many idle connections are kept to each node.
	pooledConnections = 3
	transportTimeout  = 10 * time.Second
)

// watchLeader makes a follower start an election between 1 and 1.25 election timeouts after it last heard from the
// leader. By itself Raft checks only at random intervals of one to two timeouts, so it can take three.
func (n *Node[R]) watchLeader() {
	timeout := n.config.ElectionTimeout
	for wait := timeout; sleep(wait+rand.N(timeout/4+1), n.closing); {
		if wait = timeout - time.Since(n.raft.LastContact()); wait > 0 {
			continue
		}
		wait = timeout / 2
		if _, hasLeader := n.Leader(); hasLeader && n.raft.State() == raft.Follower {
			n.triggerHeartbeatCheck()
		}
	}
}

// triggerHeartbeatCheck makes Raft check now whether the leader has timed out; the decision stays Raft's. The
// library has no call or setting for this, but it does check whenever ReloadConfig lowers HeartbeatTimeout. So the
// timeout is raised by one nanosecond and put back. ElectionTimeout follows because it may not be the smaller.
func (n *Node[R]) triggerHeartbeatCheck() {
	usual := n.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	for _, config := range []raft.ReloadableConfig{longer, usual} {
		if err := n.raft.ReloadConfig(config); err != nil {
			n.config.Log.Warn("an election may be late", "error", err)
		}
	}
}

// preVoteTransport repeats a refused pre-vote once. The first follower to miss the leader is refused by those that
// have not missed it yet, and if only its log can win, Raft would wait up to two more timeouts. Repeating is safe
// because a pre-vote changes nothing at the node that is asked.
type preVoteTransport struct {
	*raft.NetworkTransport
	retryDelay time.Duration
	closing    <-chan struct{}
}

// RequestVote retries after a broken connection. A pooled connection may lead to a node that has restarted since,
// and Raft itself would not retry before its next election.
func (c preVoteTransport) RequestVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	for stale, began := 0, time.Now(); ; stale++ {
		err := c.NetworkTransport.RequestVote(id, target, request, response)
		// Raft drops the error's type, so a timeout is told from a stale connection by how long it took.
		if err == nil || stale == pooledConnections || time.Since(began) > transportTimeout/2 {
			return err
		}
	}
}

func (c preVoteTransport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	err := c.NetworkTransport.RequestPreVote(id, target, request, response)
	if err != nil || response.Granted || response.Term > request.Term || !sleep(c.retryDelay, c.closing) {
		return err
	}
	return c.NetworkTransport.RequestPreVote(id, target, request, response)
}
