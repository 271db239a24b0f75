package coordinator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/leader"
	"chunkline/coordinator/internal/ledger"
)

// statusWithoutLeader answers from this node's own copy, since an outage is
// when the status is wanted most.
func (c *coordinator) statusWithoutLeader(w http.ResponseWriter, r *http.Request, why error) {
	var s api.Status
	c.replica.view(func(l *ledger.Ledger) {
		s = l.Status()
		s.AsOf = l.Time()
	})
	s.AnsweredBy, s.Nodes, s.Warnings = c.Node.ID, c.nodesWithoutLeader(r.Context()), warningsOf(s)
	s.Problems = append([]string{why.Error()}, leader.NodeProblems(s.Nodes)...)
	s.Progress = api.Progress{State: api.NotKnown, Reason: "only a leader hears from the workers"}
	if c.standalone != nil { // it has no election to wait for
		s.Problems, s.Progress.Reason = []string{errLedgerClosed.Error()}, errLedgerClosed.Error()
		if problem := c.diskProblem(); problem != "" {
			s.Problems, s.Nodes[0].Problem = []string{problem}, problem
		}
	}
	last := c.memory.status()
	s.Workers, s.GoneWorkers, s.Filter, s.WorkersAsOf = append([]api.Worker{}, last.Workers...), last.GoneWorkers, last.Filter, last.WorkersAsOf
	for i := range s.Workers {
		s.Workers[i].Progress = s.Progress
	}
	c.annotate(&s)
	writeJSON(w, http.StatusOK, s)
}

// errLedgerClosed is what a receiver says in place of errNoLeader.
var errLedgerClosed = errors.New("the receiver's ledger is not open")

// previewElections is for how many election timeouts a node that has just started waits for a leader, before it
// reads its log by itself. That takes a second copy of the ledger, which an ordinary start should not pay for.
const previewElections = 3

// previewLog lets a node that has started without a majority show what its own log has. Raft gives it only the last
// snapshot, which may be old or missing.
func (c *coordinator) previewLog(ctx context.Context) {
	for await(ctx, time.After(previewElections*c.Node.ElectionTimeout)) && !c.node.CaughtUp() {
		if _, known := c.node.Leader(); known {
			continue
		}
		own := newReplica()
		if err := c.node.Preview(ctx, own); err != nil && ctx.Err() == nil {
			c.Log.Warn("could not read this node's log for the status", "error", err)
		} else if err == nil {
			c.replica.with(func(*ledger.Ledger) {
				if !c.replica.applied {
					c.replica.preview = own.ledger
				}
			})
		}
		return
	}
}

// statusMemory is the latest status of a leader that this node has seen. Workers are not in
// the ledger, so without a leader this is all that is known of them.
type statusMemory struct{ latest atomic.Pointer[api.Status] }

func (m *statusMemory) remember(s api.Status) {
	if s.Leader != "" && !s.WorkersAsOf.IsZero() {
		m.latest.Store(&s)
	}
}

func (m *statusMemory) status() *api.Status { return cmp.Or(m.latest.Load(), &api.Status{}) }

// lastSeen returns when a member was last seen, by this node or by that leader.
func (m *statusMemory) lastSeen(member cluster.Member) time.Time {
	seen := member.LastSeen
	for _, node := range m.status().Nodes {
		if node.ID == member.ID && node.LastSeen.After(seen) {
			seen = node.LastSeen
		}
	}
	return seen.UTC()
}

// record remembers the statuses that next answers with, which on a follower are the leader's.
func (m *statusMemory) record(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tee := &teeWriter{ResponseWriter: w}
		next.ServeHTTP(tee, r)
		if s := (api.Status{}); json.Unmarshal(tee.body.Bytes(), &s) == nil {
			m.remember(s)
		}
	})
}

// teeWriter keeps a copy of a response's body.
type teeWriter struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (w *teeWriter) Write(p []byte) (int, error) {
	w.body.Write(p)
	return w.ResponseWriter.Write(p)
}

// readRoute serves read on the leader, once a quorum has confirmed it. If there is no leader,
// a request with stale=true is served from this node's own copy, and any other fails.
func (c *coordinator) readRoute(read http.HandlerFunc) http.Handler {
	withoutLeader := func(w http.ResponseWriter, r *http.Request, why error) {
		if r.URL.Query().Get("stale") == "true" {
			read(w, r)
		} else {
			writeError(w, r, why)
		}
	}
	return c.onLeader(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if stale := r.URL.Query().Get("stale"); stale != "" && stale != "true" && stale != "false" {
			writeError(w, r, api.Errorf(http.StatusBadRequest, "stale %q is neither true nor false", stale))
		} else if _, err := c.verifiedTerm(r.Context()); err != nil {
			withoutLeader(w, r, err)
		} else {
			read(w, r)
		}
	}), withoutLeader)
}
