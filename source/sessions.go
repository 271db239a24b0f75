package source

import (
	"context"
	"errors"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
	"chunkline/source/internal/watcher"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
)

// keepSending replaces each session that fails until ctx ends or the journal is
// found damaged. A new session learns the topic afresh, and the watcher hands it
// the interrupted files.
func keepSending(ctx context.Context, session *transfer.Session, settings transfer.Config, w *watcher.Watcher) error {
	pause, opened := firstPause, time.Now()
	err := drain(session, w.Batches())
	for ctx.Err() == nil {
		if errors.Is(err, journal.ErrDamaged) {
			return err
		}
		if errors.As(err, new(*producer.TruncatedError)) {
			w.Resume(ctx)
		}
		if time.Since(opened) > longestPause {
			pause = firstPause
		}
		settings.Producer.Log.Warn("sending was interrupted; starting again", "in", pause, "reason", err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		pause, opened = min(2*pause, longestPause), time.Now()
		if session, err = transfer.Open(ctx, settings); err == nil {
			err = drain(session, w.Batches())
		}
	}
	return ctx.Err()
}

func drain(session *transfer.Session, due <-chan tree.Batch) error {
	for {
		select {
		case batch := <-due:
			session.Send(batch)
		case <-session.Context().Done():
			return session.Close()
		}
	}
}
