package source

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/retry"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
	"chunkline/source/internal/watcher"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 30 * time.Second
)

// restart calls run again, with backoff, each time that it fails. A run that lasted longer than the longest
// delay counts as healthy and resets the backoff.
func restart(ctx context.Context, log *slog.Logger, warning string, run func() (lasted time.Duration, err error)) error {
	delays := retry.Exponential(minBackoff, maxBackoff)
	return retry.Do(ctx, delays, func() error {
		lasted, err := run()
		if lasted > maxBackoff {
			delays.Reset()
		}
		return err
	}, backoff.WithNotify(func(err error, delay time.Duration) { log.Warn(warning, "in", delay, "reason", err) }))
}

// keepSending feeds the watcher's files to a session, and replaces each session that fails, until ctx ends or the
// journal is found damaged. A new session describes the topic again, and gets the interrupted files.
func keepSending(ctx context.Context, session *transfer.Session, settings transfer.Config, w *watcher.Watcher) error {
	return restart(ctx, settings.Producer.Log, "sending was interrupted; starting again", func() (_ time.Duration, err error) {
		began := time.Now()
		if session == nil {
			session, err = transfer.Open(ctx, settings)
		}
		if err == nil {
			err = sendBatches(session, w.Batches())
			session = nil
		}
		if errors.Is(err, journal.ErrDamaged) {
			err = backoff.Permanent(err)
		} else if errors.As(err, new(*producer.TruncatedError)) {
			w.Resume(ctx)
		}
		return time.Since(began), err
	})
}

func sendBatches(session *transfer.Session, due <-chan tree.Batch) error {
	for {
		select {
		case batch := <-due:
			session.Send(batch)
		case <-session.Context().Done():
			return session.Close()
		}
	}
}
