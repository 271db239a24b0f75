package coordinator

import (
	"errors"
	"fmt"
	"net/http"

	"chunkline/cluster"
	"chunkline/coordinator/api"
)

func (c *coordinator) members(r *http.Request) (api.Cluster, error) {
	findings := c.node.Inspect(r.Context())
	answer := api.Cluster{ID: c.node.ClusterID(), Format: c.replica.format()}
	if _, err := c.verifiedTerm(r.Context()); err == nil {
		answer.Leader = c.Node.ID
	}
	for _, f := range findings {
		m := api.Member{ID: f.ID, Address: f.Address, State: "follower", Voter: f.Voter, LastIndex: f.LastIndex, MaxFormat: f.Version}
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
		} else if f.DiskFull {
			m.Problem = "its disk is full"
		}
		answer.Members = append(answer.Members, m)
	}
	return answer, nil
}

func (c *coordinator) addMember(r *http.Request, m api.NewMember) (api.Cluster, error) {
	peers, err := cluster.ParsePeers([]string{m.ID + "=" + m.Address})
	if err != nil {
		return api.Cluster{}, api.Errorf(http.StatusBadRequest, "%v", err)
	}
	return c.membersAfter(r, c.node.Add(r.Context(), peers[0]))
}

func (c *coordinator) removeMember(r *http.Request) (api.Cluster, error) {
	return c.membersAfter(r, c.node.Remove(r.Context(), r.PathValue("id")))
}

func (c *coordinator) transferLeader(r *http.Request, to api.NewLeader) (api.Cluster, error) {
	return c.membersAfter(r, c.node.TransferTo(r.Context(), to.ID))
}

// membersAfter answers a membership change that has ended with err.
func (c *coordinator) membersAfter(r *http.Request, err error) (api.Cluster, error) {
	if _, refused := errors.AsType[*cluster.Refusal](err); refused {
		return api.Cluster{}, api.Errorf(http.StatusConflict, "%v", err)
	} else if err != nil {
		return api.Cluster{}, err
	}
	return c.members(r)
}

// whyNoLeader explains why this node knows of no leader.
func (c *coordinator) whyNoLeader() error {
	if c.standalone != nil {
		return errLedgerClosed
	}
	why := errNoLeader
	if reason := c.node.Outside(); reason != "" {
		why = errors.New(reason)
	}
	if problem := c.node.AddressProblem(); problem != "" {
		return fmt.Errorf("%s; %w", problem, why)
	}
	return why
}
