package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// Cluster is the answer of GET /v1/cluster, and of the routes that change it.
type Cluster struct {
	// ID is empty if the node that answered belongs to no cluster.
	ID string `json:"id"`
	// Leader is empty while there is none. The members are then those that the
	// node that answered last knew.
	Leader  string   `json:"leader"`
	Members []Member `json:"members"`
	// Format is the ledger format in use.
	Format uint32 `json:"format,omitempty"`
}

// Member is a coordinator, as it was found when it was asked just now.
type Member struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	// State is leader, follower, joining (it has no vote yet), unreachable,
	// empty (it has no data) or foreign (it holds another cluster).
	State string `json:"state"`
	Voter bool   `json:"voter"`
	// LastIndex is how far its log reaches.
	LastIndex uint64 `json:"last_index"`
	// Problem is why it is unreachable, or that its disk is full.
	Problem string `json:"problem,omitempty"`
	// MaxFormat is the newest ledger format that it supports, if that is known.
	MaxFormat uint32 `json:"max_format,omitempty"`
}

// NewMember is the body of POST /v1/cluster/members.
type NewMember struct {
	ID      string `json:"id"`
	Address string `json:"address"`
}

// NewLeader is the body of POST /v1/cluster/leader.
type NewLeader struct {
	ID string `json:"id"`
}

// Restored is the answer of PUT /v1/cluster/backup.
type Restored struct {
	Epoch string `json:"epoch"`
	Files Counts `json:"files"`
}

// Cluster lists the coordinators, as a leader sees them if there is one.
func (c *Client) Cluster(ctx context.Context) (cluster Cluster, err error) {
	err = callUntil(ctx, c, get("/v1/cluster"), func(found Cluster) bool {
		if found.ID != "" || cluster.ID == "" {
			cluster = found
		}
		return found.Leader != ""
	})
	if cluster.Members != nil {
		return cluster, nil
	}
	return cluster, err
}

// AddMember takes a running node one step into the cluster. Repeat it until
// the node is a voter.
func (c *Client) AddMember(ctx context.Context, m NewMember) (Cluster, error) {
	return callJSON[Cluster](ctx, c.withTimeout(changeTimeout), http.MethodPost, "/v1/cluster/members", m)
}

// RemoveMember takes a node out of the cluster, if it is in it.
func (c *Client) RemoveMember(ctx context.Context, id string) (Cluster, error) {
	route := "/v1/cluster/members/" + strings.ReplaceAll(url.PathEscape(id), ".", "%2E")
	return call[Cluster](ctx, c.withTimeout(changeTimeout), message{method: http.MethodDelete, route: route})
}

// TransferLeader passes the lead to a member. It has arrived once the answer
// names that member as the leader.
func (c *Client) TransferLeader(ctx context.Context, id string) (Cluster, error) {
	return callJSON[Cluster](ctx, c.withTimeout(changeTimeout), http.MethodPost, "/v1/cluster/leader", NewLeader{id})
}
