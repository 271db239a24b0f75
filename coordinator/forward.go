package coordinator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api/wire"
)

var errNoLeader = errors.New("the coordinators have no leader: an election is under way, or fewer than a majority are up")

// onLeader serves a request with next if this node leads, and otherwise
// forwards it. If no leader can be reached, it calls otherwise.
func (c *coordinator) onLeader(next http.Handler, otherwise func(http.ResponseWriter, *http.Request, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leader, known := c.node.Leader()
		switch {
		case c.replica.leading() != nil:
			next.ServeHTTP(w, r)
		case r.Header.Get(wire.HeaderForwarded) != "":
			refuseUnavailable(w, r, errNoLeader)
		case !known || leader.ID == c.Node.ID:
			otherwise(w, r, c.whyNoLeader())
		default:
			c.forward(w, r, leader, otherwise)
		}
	})
}

func (c *coordinator) forward(w http.ResponseWriter, r *http.Request, leader cluster.Peer, otherwise func(http.ResponseWriter, *http.Request, error)) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go c.cancelOnNewLeader(ctx, cancel, leader)
	// The leader judges the caller's own token. A certificate cannot be passed
	// on, so for a caller who has shown one, and no other, this node vouches.
	transport := c.anonymous
	if certified(r) {
		transport = c.certified
	}
	proxy := httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  c.httpLog(),
		Rewrite: func(out *httputil.ProxyRequest) {
			out.SetURL(&url.URL{Scheme: "http", Host: leader.Address}) // the transport adds any TLS
			out.Out.Header.Del("Origin")                               // checked here, against the name that the caller used
			if certified(r) && c.Security.Token != "" {
				out.Out.Header.Set("Authorization", "Bearer "+c.Security.Token)
			}
			out.Out.Header.Set(wire.HeaderForwarded, c.Node.ID)
		},
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusServiceUnavailable {
				return cluster.ErrNotLeader
			}
			response.Header.Set(wire.HeaderForwarded, c.Node.ID)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			otherwise(w, r, fmt.Errorf("the leader, %s, does not answer: %w", leader.ID, err))
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// cancelOnNewLeader frees a request from a leader that has frozen or vanished.
func (c *coordinator) cancelOnNewLeader(ctx context.Context, cancel func(), leader cluster.Peer) {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if now, _ := c.node.Leader(); now != leader {
				cancel()
			}
		}
	}
}
