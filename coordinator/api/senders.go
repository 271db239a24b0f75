package api

import (
	"context"
	"net/http"
	"time"
)

// Sender is a watcher, or a send that keeps a journal, as its last heartbeat described it.
type Sender struct {
	Name string `json:"name"`
	// ID tells senders of one name apart.
	ID            string    `json:"id"`
	Topic         string    `json:"topic"`
	LastHeartbeat time.Time `json:"last_heartbeat"`
	// Backlog is how many files it had yet to send, and BacklogBytes their size.
	Backlog      int64 `json:"backlog"`
	BacklogBytes int64 `json:"backlog_bytes"`
	// Owed is how many files it owed this site.
	Owed int64 `json:"owed"`
	// Stopped is set if it stopped cleanly.
	Stopped bool `json:"stopped"`
	// Silent is set if it did not, and five heartbeats in a row have failed to come while the group had caught up.
	Silent bool `json:"silent"`
}

// AcknowledgeRequest is the body of POST /v1/acknowledge. It has one of its fields.
type AcknowledgeRequest struct {
	// Gaps accepts that the files of the open gaps may be missing.
	Gaps bool `json:"gaps,omitempty"`
	// Sender forgets the silent senders of that name.
	Sender *string `json:"sender,omitempty"`
	// Worker forgets the gone worker that has this id.
	Worker string `json:"worker,omitempty"`
}

// Acknowledged is the answer of POST /v1/acknowledge.
type Acknowledged struct {
	// Gaps is how many gaps were open and are closed.
	Gaps int64 `json:"gaps"`
}

// Acknowledge takes the open gaps, a silent sender or a gone worker out of the status.
func (c *Client) Acknowledge(ctx context.Context, request AcknowledgeRequest) (Acknowledged, error) {
	return callJSON[Acknowledged](ctx, c, http.MethodPost, "/v1/acknowledge", request)
}
