package source

import (
	"context"
	"sync"

	"chunkline/source/internal/receipt"
	"chunkline/source/internal/transfer"
)

// connectAndListen runs connect and listen in parallel, since on a long link each takes several round trips.
// PrepareTopic and Prepare are still called one after the other. On any error it calls fail, which must end ctx.
func (c *Config) connectAndListen(ctx context.Context, fail context.CancelCauseFunc, settings transfer.Config) (*transfer.Session, *receipt.Listener, error) {
	prepared := make(chan struct{})
	var listener *receipt.Listener
	var listening sync.WaitGroup
	listening.Go(func() {
		var err error
		if listener, err = c.startListener(ctx, prepared); err != nil {
			fail(err)
		}
	})
	var session *transfer.Session
	err := c.prepare(ctx, c.receiptsTopic())
	if err == nil {
		close(prepared)
		session, err = c.connect(ctx, settings)
	}
	if err != nil {
		fail(err)
	}
	listening.Wait()
	switch {
	case session != nil && listener != nil:
		return session, listener, nil
	case session != nil:
		_ = session.Close() // it has no file
	case listener != nil:
		listener.Close()
	}
	return nil, nil, context.Cause(ctx)
}
