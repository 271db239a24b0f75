// Package retry adapts the backoff library to operations that return only an error.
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
}

// Do calls operation until it succeeds or returns a [backoff.Permanent] error, the
// attempts are used up, or ctx ends. It returns the operation's last error, which
// says more than the context's.
func (p Policy) Do(ctx context.Context, operation func() error) (last error) {
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		last = operation()
		return struct{}{}, last
	}, backoff.WithMaxTries(p.Attempts), backoff.WithMaxElapsedTime(0),
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: p.Initial, MaxInterval: p.Max, Multiplier: 2}))
	if permanent, ok := errors.AsType[*backoff.PermanentError](last); ok {
		return permanent.Err
	}
	return last
}
