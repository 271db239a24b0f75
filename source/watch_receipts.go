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

// provenAfter is how long a listener must last for its topic to count as readable.
const provenAfter = 2 * time.Second

// receipts starts listening. It returns no listener if the watcher has no use
// for receipts, or can do without and may not read them.
func (c *WatchConfig) receipts(ctx context.Context, take tree.Disposal, r *results) (*receipt.Listener, *watcher.Receipts, error) {
	if take == nil && c.Resends == 0 {
		return nil, nil, nil
	}
	listener, err := c.listen(ctx)
	if err != nil && take == nil && c.ReplyTo == "" && ctx.Err() == nil {
		c.Log.Warn("going on without receipts, so files that fail are not sent again", "reason", err)
		return nil, nil, nil
	}
	return listener, &watcher.Receipts{
		Groups: c.WaitFor, Resends: c.Resends, Take: take,
		Tell: func(f tree.File, e journal.Entry, err error) { r.answer(f, e.Generation(), err) },
	}, err
}

// keepListening replaces each listener that fails until ctx ends. The watcher
// then asks for what it may have missed.
func (c *WatchConfig) keepListening(ctx context.Context, listener *receipt.Listener, w *watcher.Watcher) error {
	return restart(ctx, c.Log, "receipts were interrupted; listening again", func() (_ time.Duration, err error) {
		if listener == nil {
			if listener, err = c.listen(ctx); err != nil {
				return 0, err
			}
			// Requesting a receipt costs a chunk for each file, so it waits until the topic has proved readable.
			defer time.AfterFunc(provenAfter, func() { w.AskAgain(ctx) }).Stop()
		}
		began := time.Now()
		err = listener.Run(ctx, func(events []event.Event) { w.Hear(ctx, events) })
		listener.Close()
		listener = nil
		return time.Since(began), err
	})
}
