package api

import (
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"chunkline/coordinator/api/wire"
)

// ProgressState says whether records wait in Kafka.
type ProgressState string

// The states of progress.
const (
	CaughtUp ProgressState = "caught up"
	Behind   ProgressState = "behind"
	NotKnown ProgressState = "not known"
)

// Progress is the consumer lag, if it is known.
type Progress struct {
	State ProgressState `json:"state"`
	// Records are those past the committed offsets, if it is behind.
	Records int64 `json:"records,omitempty"`
	// Reason is why it is not known.
	Reason string `json:"reason,omitempty"`
}

// String gives "caught up", "behind by 3 records" or "not known".
func (p Progress) String() string {
	switch {
	case p.State == Behind && p.Records == 1:
		return "behind by 1 record"
	case p.State == Behind:
		return fmt.Sprintf("behind by %d records", p.Records)
	case p.State == CaughtUp:
		return string(CaughtUp)
	}
	return string(NotKnown)
}

// WaitingWorker is a worker that runs, but cannot begin to work.
type WaitingWorker struct {
	ID       string    `json:"id"`
	LastSeen time.Time `json:"last_seen"`
	// For is what it waits for, and why.
	For string `json:"for"`
}

// GoneWorker is a worker whose heartbeats have ceased without a clean stop.
type GoneWorker struct {
	ID string `json:"id"`
	// LastSeen is absent if only an earlier leader knew it.
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// Filter is which files the running workers take, and what they have left out.
type Filter struct {
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Skipped is how many files they have left out since they started.
	Skipped int64 `json:"skipped"`
	// RecentSkipped are the latest of those, newest first.
	RecentSkipped []Skipped `json:"recent_skipped,omitempty"`
}

// Skipped is a file that a filter has left out.
type Skipped struct {
	Time time.Time `json:"time"`
	Path string    `json:"path"`
}

// Announce sends the heartbeat of a worker that has not joined, and so has no Link. denied is set if the
// coordinators do not accept the worker's credentials.
func (c *Client) Announce(ctx context.Context, beat *wire.Beat) (denied bool, err error) {
	err = c.each(ctx, func(ctx context.Context, node int) error {
		_, err := c.workerService(node).Heartbeat(ctx, beat)
		return unwrapRPC(err)
	})
	_, denied = denial(err)
	return denied, err
}

func (c *Client) workerService(node int) wire.WorkerServiceClient {
	return wire.NewWorkerServiceClient(c.http, c.urls[node], connect.WithAcceptCompression("gzip", nil, nil))
}
