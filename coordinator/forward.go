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
// forwards it. If no leader can be reached, it calls fallback.
func (c *coordinator) onLeader(next http.Handler, fallback func(http.ResponseWriter, *http.Request, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leader, known := c.node.Leader()
		switch {
		case c.replica.leading() != nil:
			next.ServeHTTP(w, r)
		case r.Header.Get(wire.HeaderForwarded) != "":
			writeError(w, r, errNoLeader)
		case !known || leader.ID == c.Node.ID:
			fallback(w, r, c.whyNoLeader())
		default:
			c.forward(w, r, leader, fallback)
		}
	})
}

func (c *coordinator) forward(w http.ResponseWriter, r *http.Request, leader cluster.Peer, fallback func(http.ResponseWriter, *http.Request, error)) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go c.cancelOnNewLeader(ctx, cancel, leader)
	// The leader checks the caller's own token. A client certificate cannot be forwarded, so
	// this node presents its own credentials, but only for a caller who presented a certificate.
	transport := c.anonymous
	if hasClientCert(r) {
		transport = c.certified
	}
	proxy := httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  c.httpLog(),
		Rewrite: func(out *httputil.ProxyRequest) {
			out.SetURL(&url.URL{Scheme: "http", Host: leader.Address}) // the transport adds any TLS
			out.Out.Header.Del("Origin")                               // checked here, against the name that the caller used
			if hasClientCert(r) && c.Security.Token != "" {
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
			fallback(w, r, fmt.Errorf("the leader, %s, does not answer: %w", leader.ID, err))
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// cancelOnNewLeader cancels a forwarded request when the leader changes, since the old one may never answer.
func (c *coordinator) cancelOnNewLeader(ctx context.Context, cancel func(), leader cluster.Peer) {
	for ticks := time.Tick(tickInterval); await(ctx, ticks); {
		if now, _ := c.node.Leader(); now != leader {
			cancel()
		}
	}
}
