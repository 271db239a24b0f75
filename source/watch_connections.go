package source

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
	"chunkline/source/internal/watcher"
	"chunkline/source/retry"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 30 * time.Second
)

// restart calls run again, with backoff, each time that it fails. A run that lasted longer than the longest
// delay counts as healthy and resets the backoff.
func restart(ctx context.Context, log *slog.Logger, warning string, run func() (lasted time.Duration, err error)) error {
	notify := func(err error, delay time.Duration) { log.Warn(warning, "in", delay, "reason", err) }
	return retry.Policy{Initial: minBackoff, Max: maxBackoff, ResetAfter: maxBackoff, Notify: notify}.Wait(ctx, func() error {
		_, err := run()
		return err
	})
}

// keepSending feeds the watcher's files to a session, and replaces each session that fails, until ctx ends or the
// journal is found damaged. A new session describes the topic again, and gets the interrupted files.
func keepSending(ctx context.Context, session *transfer.Session, settings transfer.Config, w *watcher.Watcher) error {
	return restart(ctx, settings.Producer.Log, "sending was interrupted; starting again", func() (_ time.Duration, err error) {
		began := time.Now()
		if session == nil {
			before := settings.Journal.Origin()
			if session, err = transfer.Open(ctx, settings); settings.Journal.Origin() != before {
				settings.Producer.Log.Warn("the topic is a new one, so the directory's files are sent again", "topic", settings.Producer.Topic)
				w.TopicChanged(ctx)
			}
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

// listenerStableAfter is how long a listener must last for its topic to count as readable.
const listenerStableAfter = 2 * time.Second

// receipts starts listening. It returns no listener if the watcher does not need receipts, or if they are optional
// and the topic cannot be read.
func (c *WatchConfig) receipts(ctx context.Context, disposal tree.Disposal, r *results) (*receipt.Listener, *watcher.Receipts, error) {
	required := disposal != nil || c.Delta || len(c.Last) > 0
	if !required && c.Resends == 0 {
		return nil, nil, nil
	}
	listener, err := c.listen(ctx)
	if err != nil && !required && c.ReplyTo == "" && ctx.Err() == nil {
		c.Log.Warn("going on without receipts, so files that fail are not sent again", "reason", err)
		return nil, nil, nil
	}
	return listener, &watcher.Receipts{
		Groups: c.WaitFor, Resends: c.Resends, Dispose: disposal,
		Advisor:   receipt.NewAdvisor(c.WaitFor, disposal != nil, c.Log),
		OnReceipt: func(f tree.File, e journal.Entry, err error) { r.reportReceipt(f, e.Generation(), err) },
	}, err
}

// keepListening replaces each listener that fails until ctx ends. The watcher then requests the receipts that it
// may have missed in between.
func (c *WatchConfig) keepListening(ctx context.Context, listener *receipt.Listener, w *watcher.Watcher) error {
	return restart(ctx, c.Log, "receipts were interrupted; listening again", func() (_ time.Duration, err error) {
		if listener == nil {
			if listener, err = c.listen(ctx); err != nil {
				return 0, err
			}
			// Requesting a receipt costs a chunk for each file, so it waits until the topic has proved readable.
			defer time.AfterFunc(listenerStableAfter, func() { w.RequestMissedReceipts(ctx) }).Stop()
		}
		began := time.Now()
		err = listener.Run(ctx, func(events []event.Event) { w.HandleEvents(ctx, events) })
		listener.Close()
		listener = nil
		return time.Since(began), err
	})
}
