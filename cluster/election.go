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

// watchLeader has a follower stand within a quarter of a timeout after its leader
// has been silent for one. Left to itself Raft looks only every one to two
// timeouts, and so takes up to three to notice.
func (n *Node[R]) watchLeader() {
	timeout := n.config.ElectionTimeout
	for wait := timeout; pause(wait+rand.N(timeout/4+1), n.closing); {
		if wait = timeout - time.Since(n.raft.LastContact()); wait > 0 {
			continue
		}
		wait = timeout / 2
		if _, led := n.Leader(); led && n.raft.State() == raft.Follower {
			n.lookAtLeader()
		}
	}
}

// lookAtLeader makes Raft check its leader's silence now, which it does whenever
// the timeout is lowered. The decision stays Raft's.
func (n *Node[R]) lookAtLeader() {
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

// canvasser is a transport that asks a second time for a pre-vote that was
// refused. The first follower to miss the leader is refused by those that have
// yet to, and if only its log can win, Raft would wait up to two more timeouts.
// A pre-vote changes nothing at the node that is asked.
type canvasser struct {
	*raft.NetworkTransport
	again   time.Duration
	closing <-chan struct{}
}

// RequestVote asks again after a broken connection. A pooled one may lead to a node
// that has restarted since, and Raft would ask only in its next election.
func (c canvasser) RequestVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	for stale, began := 0, time.Now(); ; stale++ {
		err := c.NetworkTransport.RequestVote(id, target, request, response)
		// Raft does not keep the error's type, but a time-out takes far longer.
		if err == nil || stale == pooledConnections || time.Since(began) > transportTimeout/2 {
			return err
		}
	}
}

func (c canvasser) RequestPreVote(id raft.ServerID, target raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	err := c.NetworkTransport.RequestPreVote(id, target, request, response)
	if err != nil || response.Granted || response.Term > request.Term || !pause(c.again, c.closing) {
		return err
	}
	return c.NetworkTransport.RequestPreVote(id, target, request, response)
}
