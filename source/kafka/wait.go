package kafka

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chunkline/source/retry"
)

// remindEvery is how often a wait that lasts is logged.
const remindEvery = 30 * time.Second

// Waiter logs a wait for Kafka: at its start, from time to time, and at its end.
type Waiter struct {
	Log *slog.Logger
	// QuietUntil keeps the failures before that time out of the log.
	QuietUntil time.Time

	since, logged time.Time
	reason        string // as last logged
}

// Retry calls operation until it succeeds, its error IsFatal, or ctx ends.
func (w *Waiter) Retry(ctx context.Context, operation func() error) error {
	notify := func(err error, _ time.Duration) { w.Report(err) }
	return retry.Policy{Initial: 50 * time.Millisecond, Max: 2 * time.Second, Notify: notify}.Wait(ctx, func() error {
		err := operation()
		if err == nil {
			w.End()
		} else if IsFatal(err) {
			return backoff.Permanent(err)
		}
		return err
	})
}

// Report notes why Kafka is waited for.
func (w *Waiter) Report(reason error) {
	now := time.Now()
	if w.since.IsZero() && !now.Before(w.QuietUntil) {
		w.since = now
	} else if w.since.IsZero() || now.Sub(w.logged) < remindEvery {
		return
	}
	w.logged, w.reason = now, reason.Error()
	w.Log.Warn("waiting for Kafka", "reason", reason)
}

// ReportChange is Report for a reason that is logged at once if it is another than the last.
func (w *Waiter) ReportChange(reason error) {
	if reason.Error() != w.reason {
		w.logged = time.Time{}
	}
	w.Report(reason)
}

// End notes that the wait is over, if there was one.
func (w *Waiter) End() {
	if !w.since.IsZero() {
		w.Log.Info("Kafka answers again", "after", time.Since(w.since).Round(time.Second))
		w.since = time.Time{}
	}
}
