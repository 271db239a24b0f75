package source

import (
	"context"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/tree"
	"chunkline/source/internal/watcher"
)

// listenerStableAfter is how long a listener must last for its topic to count as readable.
const listenerStableAfter = 2 * time.Second

// receipts starts listening. It returns no listener if the watcher does not need receipts, or if they are optional
// and the topic cannot be read.
func (c *WatchConfig) receipts(ctx context.Context, disposal tree.Disposal, r *results) (*receipt.Listener, *watcher.Receipts, error) {
	if disposal == nil && c.Resends == 0 {
		return nil, nil, nil
	}
	listener, err := c.listen(ctx)
	if err != nil && disposal == nil && c.ReplyTo == "" && ctx.Err() == nil {
		c.Log.Warn("going on without receipts, so files that fail are not sent again", "reason", err)
		return nil, nil, nil
	}
	return listener, &watcher.Receipts{
		Groups: c.WaitFor, Resends: c.Resends, Dispose: disposal,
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
