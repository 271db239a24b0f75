package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// checkAddress calls this node at its advertised address until it answers there. Comparing that address with the
// listener's would not do, since a proxy or NAT may map one port to another. Some NAT cannot route a node back to
// itself, so a failure is only reported, and a call from any other node also ends the check.
func (n *Node[R]) checkAddress(ctx context.Context) {
	defer n.addressProblem.Store(nil)
	warned := false
	for wait, began := 50*time.Millisecond, time.Now(); !n.called.Load(); wait = min(2*wait, peerTimeout) {
		err := n.callSelf(ctx)
		if ctx.Err() != nil {
			return
		} else if err == nil {
			break
		}
		problem := fmt.Sprintf("this node's own address does not reach it (%v): compare --peers with --listen, and check any proxy between them", err)
		n.addressProblem.Store(&problem)
		// A proxy or a name often comes up a moment after the node.
		if !warned && time.Since(began) > n.config.ElectionTimeout {
			warned = true
			n.config.Log.Warn("other nodes may be unable to reach this one", "reason", problem)
		}
		sleep(wait, ctx.Done())
	}
	if warned {
		n.config.Log.Info("this node has been reached at its address")
	}
}

func (n *Node[R]) callSelf(ctx context.Context) error {
	self := n.streams.self
	if m, member := n.member(self.ID); member {
		self = m.Peer // the stored address is the one that counts
	}
	found := n.callPeer(ctx, self, http.MethodGet, nil)
	if found.err == nil && found.info.Directory != n.store.directoryID {
		return errors.New("another process answers as " + self.ID + " at " + self.Address)
	}
	return found.err
}

// AddressProblem says why other nodes may be unable to reach this one, or returns "".
func (n *Node[R]) AddressProblem() string {
	if problem := n.addressProblem.Load(); problem != nil {
		return *problem
	}
	return ""
}
