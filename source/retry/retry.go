// Package retry adapts the backoff library to operations that return only an error, and that may have to wait out
// an outage of any length.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Policy is an exponential backoff, which doubles from Initial up to Max.
type Policy struct {
	Initial, Max time.Duration
	Attempts     uint // 0 means until the context ends
	// ResetAfter, unless it is zero, is how long an attempt must last for the delays to begin again at Initial.
	ResetAfter time.Duration
	// Notify, if set, is told of each failure that another attempt follows.
	Notify func(err error, delay time.Duration)
}

// Wait calls operation until it succeeds or returns a [backoff.Permanent] error, or the attempts are used up. If ctx
// ends first, it returns the context's cause.
func (p Policy) Wait(ctx context.Context, operation func() error) error {
	delays := &backoff.ExponentialBackOff{InitialInterval: p.Initial, MaxInterval: p.Max, Multiplier: 2}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		began := time.Now()
		err := operation()
		if p.ResetAfter > 0 && time.Since(began) > p.ResetAfter {
			delays.Reset()
		}
		return struct{}{}, err
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(p.Attempts), backoff.WithMaxElapsedTime(0), backoff.WithNotify(p.Notify))
	return err
}

// Do is Wait for a caller to whom the operation's last error says more than the context's.
func (p Policy) Do(ctx context.Context, operation func() error) (last error) {
	_ = p.Wait(ctx, func() error {
		last = operation()
		return last
	})
	if permanent, ok := errors.AsType[*backoff.PermanentError](last); ok {
		return permanent.Err
	}
	return last
}

// Sleep waits for d. It fails only if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
