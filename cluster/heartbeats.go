package cluster

import (
	"sync"

	"github.com/hashicorp/raft"
)

// gatedTransport lets a node wait for the heartbeats that Raft is handling. Raft handles them on the transport's
// goroutines, which its Shutdown does not wait for, and it panics if one of them cannot store a new term. So the
// store must stay open until they have ended.
type gatedTransport struct {
	preVoteTransport
	handling *sync.RWMutex
}

// SetHeartbeatHandler implements raft.Transport.
func (t gatedTransport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.preVoteTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		t.handling.RLock()
		defer t.handling.RUnlock()
		handle(rpc)
	})
}

// shutDownRaft stops Raft, and returns once nothing of it can use the store. A heartbeat that comes later sees that
// Raft has stopped, and does nothing.
func (n *Node[R]) shutDownRaft() error {
	stopped := n.raft.Shutdown()
	n.heartbeats.Lock()
	defer n.heartbeats.Unlock()
	return stopped.Error()
}
