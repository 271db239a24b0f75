package api

import (
	"context"
	"net/http"

	"chunkline/coordinator/api/wire"
)

// DeadLetters is the answer of GET /v1/dead-letters.
type DeadLetters struct {
	Partitions []DeadLetterPartition `json:"partitions"`
}

// DeadLetterPartition is a partition in which records were refused for want of a key or a trust entry.
type DeadLetterPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Retryable are ranges of offsets that hold those records. Others may lie between them; the dead-letter topic tells them apart.
	Retryable []Range `json:"retryable"`
	// LogStart is the first offset that Kafka still has, and NearRetention the one below which records have used
	// 80% of the topic's retention. Each is 0 while it is not known.
	LogStart      int64 `json:"log_start"`
	NearRetention int64 `json:"near_retention"`

	// Of the latest retry: what has yet to be read, what was refused again, and what Kafka no longer had.
	Queued  []Range `json:"queued"`
	Refused []Range `json:"refused"`
	Gone    []Range `json:"gone"`
}

// RetryRequest is the body of POST /v1/dead-letters/retry.
type RetryRequest struct {
	Partitions []RetryPartition `json:"partitions"`
}

// RetryPartition names records to be read and verified again.
type RetryPartition struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Offsets   []Range `json:"offsets"`
	// Covers are retryable ranges that hold no dead letters but those offsets, and that the ledger may forget.
	Covers []Range `json:"covers,omitempty"`
}

// ShowRanges converts a set to the API's ranges, which include both ends.
func ShowRanges(set wire.Ranges) []Range {
	shown := []Range{}
	for first, end := range set.Runs() {
		shown = append(shown, Range{first, end - 1})
	}
	return shown
}

// SetOf is the inverse of ShowRanges.
func SetOf(ranges []Range) (set wire.Ranges) {
	for _, r := range ranges {
		set = set.With(r[0], r[1]+1)
	}
	return set
}

// DeadLetters says where the records lie that can be retried.
func (c *Client) DeadLetters(ctx context.Context) (DeadLetters, error) {
	return call[DeadLetters](ctx, c, get("/v1/dead-letters"))
}

// RetryDeadLetters queues records to be read again. DeadLetters shows the progress.
func (c *Client) RetryDeadLetters(ctx context.Context, r RetryRequest) (DeadLetters, error) {
	return callJSON[DeadLetters](ctx, c, http.MethodPost, "/v1/dead-letters/retry", r)
}
