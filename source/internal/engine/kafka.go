package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/transfer"
	"chunkline/source/retry"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 30 * time.Second
	// listenerStableAfter is how long a listener must last for its topic to count as readable.
	listenerStableAfter = 2 * time.Second
)

// refuse ends a sender that cannot start, unless err is nil or the sender has ended anyway.
func (e *engine) refuse(err error) {
	if err != nil && e.ctx.Err() == nil {
		e.refused.Store(true)
		e.fail(err)
	}
}

// connect opens the first session, which lasts as long as life, and a listener if receipts are read. The listener
// has begun before the first chunk is sent, so no receipt is missed. If either fails, the sender ends, and both are nil.
//
// The two are opened in parallel, since on a long link each takes several round trips. PrepareReceipts and Connect
// are still called one after the other.
func (e *engine) connect(life context.Context) (session *transfer.Session, listener *receipt.Listener) {
	starting, giveUp := context.WithCancelCause(e.ctx)
	defer giveUp(nil)
	e.follower.running.Go(e.followRoster)
	var listening sync.WaitGroup
	if e.cfg.Plan.Receipts {
		check := func(err error) {
			if !e.cfg.OptionalReceipts {
				e.refuse(err)
			} else if err != nil {
				giveUp(err)
			}
		}
		prepared, cfg := make(chan struct{}), e.cfg.Listener
		cfg.Prepared = prepared
		listening.Go(func() {
			var err error
			listener, err = receipt.Listen(starting, cfg)
			check(err)
		})
		check(e.cfg.PrepareReceipts(starting))
		close(prepared)
	}
	if e.ctx.Err() == nil {
		var err error
		session, err = e.cfg.Connect(life, e.cfg.Session)
		e.refuse(err)
	}
	e.awaitRoster()
	if listening.Wait(); starting.Err() == nil {
		return session, listener
	}
	if listener != nil {
		listener.Close()
	}
	if e.ctx.Err() == nil {
		e.cfg.Log.Warn("going on without receipts, so files that fail are not sent again", "reason", context.Cause(starting))
		return session, nil
	}
	if session != nil {
		_ = session.Close() // it has no file
	}
	return nil, nil
}

// feed hands batches to a session until that ends, or no more follow. A full queue for the other files must not
// keep out those that go first.
func (e *engine) feed(session *transfer.Session) {
	var first sync.WaitGroup
	first.Go(func() { feedFrom(e.urgent.batches, session) })
	feedFrom(e.outbox.batches, session)
	first.Wait()
}

func feedFrom(batches <-chan model.Batch, session *transfer.Session) {
	for {
		select {
		case batch, ok := <-batches:
			if !ok {
				return
			}
			session.Send(batch)
		case <-session.Context().Done():
			return
		}
	}
}

// listen passes events to the loop until the listener fails or the sender ends, and then closes the listener.
func (e *engine) listen(listener *receipt.Listener) error {
	defer listener.Close()
	return listener.Run(e.ctx, func(events []event.Event) {
		e.confirmNoRoster(events)
		select {
		case e.events <- events:
		case <-e.ctx.Done():
		}
	})
}

// restart calls run again, with backoff, each time that it fails. It ends the sender if run fails for good.
func (e *engine) restart(warning string, run func() error) {
	notify := func(err error, delay time.Duration) { e.cfg.Log.Warn(warning, "in", delay, "reason", err) }
	e.fail(retry.Policy{Initial: minBackoff, Max: maxBackoff, ResetAfter: maxBackoff, Notify: notify}.Wait(e.ctx, run))
}

// keepSending replaces each of a watcher's sessions that fails, unless the journal is damaged. A new session
// describes the topic again, and gets the interrupted files.
func (w *watcher) keepSending(session *transfer.Session) {
	w.restart("sending was interrupted; starting again", func() (err error) {
		if session == nil {
			before := w.cfg.Journal.Origin()
			if session, err = transfer.Open(w.ctx, w.cfg.Session); w.cfg.Journal.Origin() != before {
				w.cfg.Log.Warn("the topic is a new one, so files are sent again unless a site is known to have them", "topic", w.cfg.Session.Producer.Topic)
				w.inbox <- func() {
					w.tellRoster()
					w.recheck()
				}
			}
		}
		if err == nil {
			w.feed(session)
			session, err = nil, session.Close()
		}
		if errors.Is(err, journal.ErrDamaged) {
			return backoff.Permanent(err)
		} else if errors.As(err, new(*producer.TruncatedError)) { // the session has marked generations as unfinished again
			w.inbox <- w.resume
			w.inbox <- func() { w.planner.Review(time.Now()) }
		}
		return err
	})
}

// keepListening replaces each of a watcher's listeners that fails. The planner then requests the receipts that it
// may have missed in between.
func (w *watcher) keepListening(listener *receipt.Listener) {
	w.restart("receipts were interrupted; listening again", func() (err error) {
		if listener == nil {
			if err := w.cfg.PrepareReceipts(w.ctx); err != nil {
				return err
			}
			if listener, err = receipt.Listen(w.ctx, w.cfg.Listener); err != nil {
				return err
			}
			// Requesting a receipt costs a chunk for each file, so it waits until the topic has proved readable.
			defer time.AfterFunc(listenerStableAfter, func() { w.missedEvents.Store(true) }).Stop()
		}
		defer func() { listener = nil }()
		return w.listen(listener)
	})
}
