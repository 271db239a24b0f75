package retry

import (
	"context"
	"errors"
	"testing"

	"github.com/cenkalti/backoff/v5"
)

func TestDoReturnsTheOperationsLastError(t *testing.T) {
	failure := errors.New("failure")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, c := range map[string]struct {
		ctx      context.Context
		attempts uint
		err      error
		calls    int
	}{
		"attempts used up":              {t.Context(), 3, failure, 3},
		"permanent":                     {t.Context(), 0, backoff.Permanent(failure), 1},
		"permanent at the last attempt": {t.Context(), 1, backoff.Permanent(failure), 1},
		"cancelled":                     {cancelled, 0, failure, 1},
	} {
		calls := 0
		err := Policy{Attempts: c.attempts}.Do(c.ctx, func() error { calls++; return c.err })
		if !errors.Is(err, failure) || errors.As(err, new(*backoff.PermanentError)) || calls != c.calls {
			t.Errorf("%s: got %#v after %d calls, want %d", name, err, calls, c.calls)
		}
	}
}
