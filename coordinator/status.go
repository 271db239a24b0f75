package coordinator

import (
	"fmt"
	"net/http"

	"chunkline/coordinator/api"
	"chunkline/coordinator/ledger"
)

func (c *coordinator) status(w http.ResponseWriter, r *http.Request) {
	t, err := c.verified(r.Context())
	if err != nil {
		c.statusWithoutLeader(w, r, errNoLeader)
		return
	}
	var s api.Status
	c.replica.with(func(l *ledger.Ledger) {
		s = l.Status()
		s.Workers = t.leader.Workers(l)
	})
	s.Leader, s.Problems = c.Node.ID, problemsOf(s)
	for _, m := range c.node.Members() {
		node := api.Node{ID: m.ID, Address: m.Address, State: "follower"}
		if m.ID == c.Node.ID {
			node.State = "leader"
		} else if m.Unreachable {
			node.State = "unreachable"
		}
		s.Nodes = append(s.Nodes, node)
	}
	respond(w, http.StatusOK, s)
}

func problemsOf(s api.Status) []string {
	found := []string{}
	if len(s.Workers) == 0 {
		found = append(found, "no worker is running")
	}
	for _, worker := range s.Workers {
		for _, problem := range worker.Problems {
			found = append(found, fmt.Sprintf("worker %s: %s", worker.ID, problem))
		}
	}
	return found
}

// statusWithoutLeader answers from this node's own copy, since an outage is
// when the status is wanted most.
func (c *coordinator) statusWithoutLeader(w http.ResponseWriter, _ *http.Request, why error) {
	var s api.Status
	c.replica.with(func(l *ledger.Ledger) { s = l.Status() })
	s.Workers, s.Problems = []api.Worker{}, []string{why.Error()}
	for _, m := range c.node.Members() {
		s.Nodes = append(s.Nodes, api.Node{ID: m.ID, Address: m.Address, State: "unknown"})
	}
	respond(w, http.StatusOK, s)
}
