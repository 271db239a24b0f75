// Package retry holds what the sender's retry loops share: the backoff, and which Kafka errors end them.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Exponential returns a backoff that doubles from first up to limit, without jitter.
func Exponential(first, limit time.Duration) backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: limit}
}

// Do is backoff.Retry without the default limit of 15 minutes, because a sender waits out an outage of any length.
func Do(ctx context.Context, delays backoff.BackOff, try func() error, options ...backoff.RetryOption) error {
	options = append(options, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(0))
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() }, options...)
	return err
}

// IsFatal reports whether err is a Kafka error code that is not retriable.
func IsFatal(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && !code.Retriable
}
