package cluster

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"
)

// Peer is a node and where the others reach it.
type Peer struct {
	ID      string `json:"id"`
	Address string `json:"address"` // HOST:PORT; a name is resolved at each connection
}

func (p Peer) server() raft.Server {
	return raft.Server{ID: raft.ServerID(p.ID), Address: raft.ServerAddress(p.Address)}
}

// ParsePeers reads a list of ID=HOST:PORT.
func ParsePeers(list []string) ([]Peer, error) {
	var peers []Peer
	for _, entry := range list {
		id, address, _ := strings.Cut(strings.TrimSpace(entry), "=")
		host, port, err := net.SplitHostPort(address)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 || host == "" || strings.ContainsAny(host, "/?#@= ") || !validID(id) {
			return nil, fmt.Errorf("%q is not of the form ID=HOST:PORT, with an ID of letters, digits, '.', '_' and '-'", entry)
		}
		if slices.ContainsFunc(peers, func(p Peer) bool { return p.ID == id || p.Address == address }) {
			return nil, fmt.Errorf("%q repeats an ID or an address", entry)
		}
		peers = append(peers, Peer{ID: id, Address: address})
	}
	return peers, nil
}

func validID(id string) bool {
	return id != "" && strings.Trim(strings.ToLower(id), "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

// Member is a node of the cluster.
type Member struct {
	Peer
	// Voter is false while a node that is being added catches up.
	Voter bool
	// Unreachable is known only to the leader.
	Unreachable bool
	// LastSeen is when it last answered Inspect, or called this node. It is zero if it has not since this node started.
	LastSeen time.Time
}

// Members returns the cluster's nodes or, until it has heard of any, the node's peers.
func (n *Node[R]) Members() []Member {
	n.mu.Lock()
	defer n.mu.Unlock()
	var members []Member
	for _, s := range n.raft.GetConfiguration().Configuration().Servers {
		members = append(members, Member{Peer{string(s.ID), string(s.Address)}, s.Suffrage == raft.Voter, n.unreachable[s.ID], n.lastSeen[string(s.ID)]})
	}
	if members == nil {
		for _, p := range n.config.Peers {
			members = append(members, Member{Peer: p, Voter: true, LastSeen: n.lastSeen[p.ID]})
		}
	}
	return members
}

func (n *Node[R]) member(id string) (Member, bool) {
	for _, m := range n.Members() {
		if m.ID == id {
			return m, true
		}
	}
	return Member{}, false
}

// noteSeen records that a node is up. Other names than those of members are ignored, which bounds the map.
func (n *Node[R]) noteSeen(id string) {
	if _, known := n.member(id); known {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.lastSeen[id] = time.Now()
	}
}

// Leader returns the node that this one believes to be the leader, if any.
func (n *Node[R]) Leader() (Peer, bool) {
	address, id := n.raft.LeaderWithID()
	return Peer{ID: string(id), Address: string(address)}, id != ""
}

// Term returns Raft's term, which rises with every election.
func (n *Node[R]) Term() uint64 { return n.raft.CurrentTerm() }

// observe keeps n.unreachable in step with the outcome of the leader's heartbeats.
func (n *Node[R]) observe(observations <-chan raft.Observation) {
	for {
		select {
		case <-n.closing:
			return
		case o := <-observations:
			n.mu.Lock()
			switch seen := o.Data.(type) {
			case raft.FailedHeartbeatObservation:
				n.unreachable[seen.PeerID] = true
			case raft.PeerObservation:
				delete(n.unreachable, seen.Peer.ID)
			case raft.ResumedHeartbeatObservation:
				delete(n.unreachable, seen.PeerID)
			}
			n.mu.Unlock()
		}
	}
}
