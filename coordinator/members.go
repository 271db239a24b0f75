package coordinator

import (
	"errors"
	"fmt"
	"net/http"

	"chunkline/cluster"
	"chunkline/coordinator/api"
)

// membersHandler answers without a leader too, since that is when an operator
// has to choose a node to recover.
func (c *coordinator) membersHandler() http.Handler {
	return c.onLeader(http.HandlerFunc(c.members), func(w http.ResponseWriter, r *http.Request, _ error) { c.members(w, r) })
}

func (c *coordinator) members(w http.ResponseWriter, r *http.Request) {
	findings := c.node.Inspect(r.Context())
	answer := api.Cluster{ID: c.node.ClusterID(), Format: c.replica.format()}
	if _, err := c.verified(r.Context()); err == nil {
		answer.Leader = c.Node.ID
	}
	for _, f := range findings {
		m := api.Member{ID: f.ID, Address: f.Address, State: "follower", Voter: f.Voter, LastIndex: f.LastIndex, MaxFormat: supportedFormat(f)}
		switch {
		case f.Condition != cluster.Present:
			m.State = string(f.Condition)
		case f.ID == answer.Leader:
			m.State = "leader"
		case !f.Voter:
			m.State = "joining"
		}
		if f.Err != nil {
			m.Problem = f.Err.Error()
		}
		answer.Members = append(answer.Members, m)
	}
	respond(w, http.StatusOK, answer)
}

func (c *coordinator) addMember(w http.ResponseWriter, r *http.Request) {
	m, ok := readRequest[api.NewMember](w, r)
	if !ok {
		return
	}
	peers, err := cluster.ParsePeers([]string{m.ID + "=" + m.Address})
	if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	c.answerChange(w, r, c.node.Add(r.Context(), peers[0]))
}

func (c *coordinator) removeMember(w http.ResponseWriter, r *http.Request) {
	c.answerChange(w, r, c.node.Remove(r.Context(), r.PathValue("id")))
}

func (c *coordinator) transferLeader(w http.ResponseWriter, r *http.Request) {
	if to, ok := readRequest[api.NewLeader](w, r); ok {
		c.answerChange(w, r, c.node.TransferTo(r.Context(), to.ID))
	}
}

func (c *coordinator) answerChange(w http.ResponseWriter, r *http.Request, err error) {
	switch _, refused := errors.AsType[*cluster.Refusal](err); {
	case refused:
		refuse(w, http.StatusConflict, err)
	case err != nil:
		refuseUnavailable(w, r, err)
	default:
		c.members(w, r)
	}
}

// whyNoLeader is for a node that knows of none.
func (c *coordinator) whyNoLeader() error {
	why := errNoLeader
	if reason := c.node.Outside(); reason != "" {
		why = errors.New(reason)
	}
	if problem := c.node.AddressProblem(); problem != "" {
		return fmt.Errorf("%s; %w", problem, why)
	}
	return why
}
