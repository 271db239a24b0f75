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
	surveyTimeout = 2 * time.Second
	maxReport     = 64 << 10
)

// report is what a node says of itself.
type report struct {
	ID        string  `json:"id"`
	Directory string  `json:"directory"`
	Charter   charter `json:"charter"`
	Peers     []Peer  `json:"peers"` // as it was started
	LastIndex uint64  `json:"last_index"`
	Version   uint32  `json:"version,omitempty"`
}

// admission is what a leader tells a node that it is about to add.
type admission struct {
	Cluster string `json:"cluster"`
	// Directory is the one that the leader saw empty.
	Directory string `json:"directory"`
}

// sighting is a peer's report, or why there is none.
type sighting struct {
	Peer
	report report
	err    error
}

func (n *Node[R]) report() report {
	return report{n.config.ID, n.store.directory, *n.charter.Load(), n.config.Peers, n.raft.LastIndex(), n.config.Version}
}

// Handler serves other nodes, at Route and NodeRoute.
func (n *Node[R]) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+Route, n.streams)
	mux.HandleFunc("GET "+NodeRoute, n.serveReport)
	mux.HandleFunc("POST "+NodeRoute, n.serveAdmission)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.streams.noteCaller(r)
		mux.ServeHTTP(w, r)
	})
}

func (n *Node[R]) serveReport(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(n.report()) // the caller has gone
}

func (n *Node[R]) serveAdmission(w http.ResponseWriter, r *http.Request) {
	var a admission
	if json.NewDecoder(r.Body).Decode(&a) != nil || !validID(a.Cluster) || a.Directory != n.store.directory {
		http.Error(w, "that is no admission for this node", http.StatusBadRequest)
	} else if err := n.adopt(charter{Cluster: a.Cluster}); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	} else {
		n.serveReport(w, r)
	}
}

// survey asks the peers for their reports, all at once.
func (n *Node[R]) survey(ctx context.Context, peers []Peer) []sighting {
	sightings := make([]sighting, len(peers))
	var asking sync.WaitGroup
	for i, p := range peers {
		if p.ID == n.config.ID {
			sightings[i] = sighting{Peer: p, report: n.report()}
		} else {
			asking.Go(func() { sightings[i] = n.call(ctx, p, http.MethodGet, nil) })
		}
	}
	asking.Wait()
	return sightings
}

func (n *Node[R]) call(ctx context.Context, p Peer, method string, body []byte) sighting {
	r, err := n.exchange(ctx, p.Address, method, body)
	if err == nil && r.ID != p.ID {
		err = fmt.Errorf("the node there is %q", r.ID)
	}
	if err != nil {
		return sighting{Peer: p, err: fmt.Errorf("%s at %s: %w", p.ID, p.Address, err)}
	}
	return sighting{Peer: p, report: r}
}

func (n *Node[R]) exchange(ctx context.Context, address, method string, body []byte) (r report, err error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+NodeRoute, bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	n.streams.identify(request)
	response, err := (&http.Transport{DialContext: n.streams.dial, DisableKeepAlives: true}).RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return r, errors.New("it does not answer")
	} else if err != nil {
		return r, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return r, rejection(response)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxReport)).Decode(&r)
	return r, err
}

func rejection(response *http.Response) error {
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 256))
	return fmt.Errorf("%s: %q", response.Status, strings.TrimSpace(string(reason)))
}

// Condition is how a member is found when it is asked.
type Condition string

// A member that is not Present counts for nothing in Raft.
const (
	Present Condition = "present"
	Silent  Condition = "unreachable"
	Empty   Condition = "empty"   // it has lost its data
	Foreign Condition = "foreign" // it holds another cluster
)

// Finding is a member as it was just found.
type Finding struct {
	Member
	Condition Condition
	LastIndex uint64 // of its log, if it is Present
	Err       error  // why it is Silent
	Version   uint32 // from its Config; 0 if it is Silent or reports none
}

// Inspect asks every member how it is. It needs no leader.
func (n *Node[R]) Inspect(ctx context.Context) []Finding {
	members := n.Members()
	peers := make([]Peer, len(members))
	for i, m := range members {
		peers[i] = m.Peer
	}
	findings := make([]Finding, len(members))
	for i, s := range n.survey(ctx, peers) {
		f := Finding{Member: members[i], Err: s.err, Version: s.report.Version}
		switch own := n.ClusterID(); {
		case s.err != nil:
			f.Condition = Silent
		case s.report.Charter.Cluster == "":
			f.Condition = Empty
		case own != "" && s.report.Charter.Cluster != own:
			f.Condition = Foreign
		default:
			f.Condition, f.LastIndex = Present, s.report.LastIndex
		}
		findings[i] = f
	}
	return findings
}
