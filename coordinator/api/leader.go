package api

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"chunkline/coordinator/api/wire"
)

// searchInterval is for when the leader is out of the worker's reach, or not on its list.
const searchInterval = 10 * time.Second

// leaveFollower moves the client to the leader, which saves each call a hop.
// Calls go on through the follower until the leader itself has answered.
func (l *Link) leaveFollower(follower int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.searched) < searchInterval {
		return
	}
	l.searched = time.Now()
	l.senders.Go(func() {
		for node := range l.client.urls {
			if node != follower && l.client.leads(l.ctx, node) {
				l.client.current.CompareAndSwap(int64(follower), int64(node))
				return
			}
		}
	})
}

func (c *Client) leads(ctx context.Context, node int) bool {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.urls[node]+"/v1/status", nil)
	if err != nil {
		return false
	}
	response, err := c.http.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var status Status
	return json.NewDecoder(response.Body).Decode(&status) == nil && status.Leader != "" && response.Header.Get(wire.HeaderForwarded) == ""
}
