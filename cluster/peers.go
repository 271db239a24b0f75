package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// NodeRoute is where a node describes itself (GET) and, if it is empty, is
// admitted to a cluster (POST).
const NodeRoute = Route + "/node"

const (
	peerTimeout  = 2 * time.Second
	maxInfoBytes = 64 << 10
)

// nodeInfo is what a node says of itself.
type nodeInfo struct {
	ID        string   `json:"id"`
	Directory string   `json:"directory"`
	Identity  identity `json:"charter"`
	Peers     []Peer   `json:"peers"` // as it was started
	LastIndex uint64   `json:"last_index"`
	Version   uint32   `json:"version,omitempty"`
	DiskFull  bool     `json:"disk_full,omitempty"`
}

// joinRequest is what a leader sends to an empty node that it is about to add.
type joinRequest struct {
	Cluster string `json:"cluster"`
	// Directory is the id of the data directory that the leader saw empty. A node with another one refuses.
	Directory string `json:"directory"`
}

// peerStatus is a peer's nodeInfo, or the error from asking for it.
type peerStatus struct {
	Peer
	info nodeInfo
	err  error
}

func (n *Node[R]) info() nodeInfo {
	return nodeInfo{n.config.ID, n.store.directoryID, *n.identity.Load(), n.config.Peers, n.raft.LastIndex(), n.config.Version, n.DiskFull()}
}

// Handler serves other nodes, at Route and NodeRoute.
func (n *Node[R]) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+Route, n.streams)
	mux.HandleFunc("GET "+NodeRoute, n.serveInfo)
	mux.HandleFunc("POST "+NodeRoute, n.serveJoin)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := r.Header.Get(headerNode)
		if caller != "" && caller != n.config.ID {
			n.called.Store(true)
		}
		n.noteSeen(caller)
		mux.ServeHTTP(w, r)
	})
}

func (n *Node[R]) serveInfo(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(n.info()) // the caller has gone
}

func (n *Node[R]) serveJoin(w http.ResponseWriter, r *http.Request) {
	var a joinRequest
	if json.NewDecoder(r.Body).Decode(&a) != nil || !validID(a.Cluster) || a.Directory != n.store.directoryID {
		http.Error(w, "that is no admission for this node", http.StatusBadRequest)
	} else if err := n.join(identity{Cluster: a.Cluster}); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	} else {
		n.serveInfo(w, r)
	}
}

// queryPeers asks all peers for their nodeInfo in parallel.
func (n *Node[R]) queryPeers(ctx context.Context, peers []Peer) []peerStatus {
	statuses := make([]peerStatus, len(peers))
	var asking sync.WaitGroup
	for i, p := range peers {
		if p.ID == n.config.ID {
			statuses[i] = peerStatus{Peer: p, info: n.info()}
		} else {
			asking.Go(func() { statuses[i] = n.callPeer(ctx, p, http.MethodGet, nil) })
		}
	}
	asking.Wait()
	return statuses
}

func (n *Node[R]) callPeer(ctx context.Context, p Peer, method string, body []byte) peerStatus {
	r, err := n.requestInfo(ctx, p.Address, method, body)
	if err == nil && r.ID != p.ID {
		err = fmt.Errorf("the node there is %q", r.ID)
	}
	if err != nil {
		return peerStatus{Peer: p, err: fmt.Errorf("%s at %s: %w", p.ID, p.Address, err)}
	}
	return peerStatus{Peer: p, info: r}
}

func (n *Node[R]) requestInfo(ctx context.Context, address, method string, body []byte) (r nodeInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+NodeRoute, bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	n.streams.setHeaders(request)
	response, err := (&http.Transport{DialContext: n.streams.dial, DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return r, errors.New("it does not answer")
	} else if err != nil {
		return r, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return r, statusError(response)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxInfoBytes)).Decode(&r)
	return r, err
}

func statusError(response *http.Response) error {
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 256))
	return fmt.Errorf("%s: %q", response.Status, strings.TrimSpace(string(reason)))
}

// Condition is a member's health, as Inspect finds it.
type Condition string

// Only a Present member can vote or acknowledge entries.
const (
	Present Condition = "present"
	Silent  Condition = "unreachable"
	Empty   Condition = "empty"   // it has lost its data
	Foreign Condition = "foreign" // it holds another cluster
)

// Finding is the result of a health check of one member.
type Finding struct {
	Member
	Condition Condition
	LastIndex uint64 // of its log, if it is Present
	Err       error  // why it is Silent
	Version   uint32 // from its Config; 0 if it is Silent
	DiskFull  bool
}

// Inspect checks the health of every member. It needs no leader.
func (n *Node[R]) Inspect(ctx context.Context) []Finding {
	members := n.Members()
	peers := make([]Peer, len(members))
	for i, m := range members {
		peers[i] = m.Peer
	}
	findings := make([]Finding, len(members))
	for i, s := range n.queryPeers(ctx, peers) {
		f := Finding{Member: members[i], Err: s.err, Version: s.info.Version, DiskFull: s.info.DiskFull}
		if s.err == nil {
			n.noteSeen(f.ID)
			f.LastSeen = time.Now()
		}
		switch own := n.ClusterID(); {
		case s.err != nil:
			f.Condition = Silent
		case s.info.Identity.Cluster == "":
			f.Condition = Empty
		case own != "" && s.info.Identity.Cluster != own:
			f.Condition = Foreign
		default:
			f.Condition, f.LastIndex = Present, s.info.LastIndex
		}
		findings[i] = f
	}
	return findings
}
