package engine

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
	"chunkline/source/internal/transfer"
)

var errFinished = errors.New("every file has ended")

// run is the part of the loop that only `send`, a stream and a dry run have.
type run struct {
	*engine
	next func() (model.Observation, bool) // nil once the scan is over

	connecting bool // or connected
	closing    bool // the session has been told that no more files follow
	flushed    bool // and has seen that Kafka has them all

	answered atomic.Bool // every file has its receipts
}

// Send sends a selection's files, until ctx or limited ends. It returns what ended it early, if anything did. Unless
// that was ctx, a halt or a failure to connect, every file has been reported.
func Send(ctx, limited context.Context, cfg Config, selection *scan.Selection) error {
	r := &run{engine: newEngine(ctx, cfg, selection)}
	defer context.AfterFunc(limited, func() {
		if r.answered.Load() && ctx.Err() == nil { // the time has run out only for sites that the user does not wait for
			r.fail(errFinished)
		}
		r.fail(context.Cause(limited))
	})()
	if cfg.Entries != nil {
		selection.Entry = func(ctx context.Context, path string) (model.Entry, error) {
			entries, err := cfg.Entries(ctx, []string{path})
			return entries[0], err
		}
	}
	if cfg.Plan.Skip != plan.SkipNothing && !cfg.Plan.DryRun {
		// Only Kafka can say whether the journal's receipts are those of this topic.
		r.connecting = true
		if session := r.open(r.ctx); session != nil {
			r.tasks.Go(func() { r.sendAll(session) })
		}
	}
	r.refuse(selection.Tree.Loops.Check(selection.Names...))
	if cfg.Mirror != nil {
		return r.drain()
	}
	var stop func()
	r.next, stop = iter.Pull(selection.Scan(ctx))
	defer stop()
	return r.drain()
}

// Stream sends what body yields as the file f. It returns like Send.
func Stream(ctx context.Context, cfg Config, f model.File, body io.Reader, sizeHint int64) error {
	r := &run{engine: newEngine(ctx, cfg, nil), connecting: true}
	r.next = func() (model.Observation, bool) { return model.Observation{}, false }
	r.tasks.Go(func() {
		// Once it is open the session outlives the run, in order to cancel the generation.
		life, end := context.WithCancel(context.WithoutCancel(ctx))
		defer end()
		detach := context.AfterFunc(r.ctx, end)
		session := r.open(life)
		if detach(); session == nil {
			return
		}
		defer func() { _ = session.Close() }() // the outcome or the receipt has what ended it
		r.cfg.Session.OnOutcome(session.Stream(r.ctx, f, body, sizeHint, r.follower.roster().Sites))
		r.inbox <- func() { r.flushed = true }
		select {
		case <-session.Context().Done(): // only the session can tell that Kafka has lost the records
			r.fail(context.Cause(session.Context()))
		case <-r.ctx.Done():
		}
	})
	return r.drain()
}

// drain runs the loop until every file has ended, or else reports those that have not.
func (r *run) drain() error {
	if r.startPlanner(r.cfg.Plan); r.cfg.Mirror != nil {
		r.beginPass(r.planner.BeginPass())
	}
	r.loop(r.step, nil)
	for r.next != nil && !r.quiet() {
		o, ok := r.next()
		if !ok {
			break
		}
		r.planner.Observe(time.Now(), o)
	}
	if cause := context.Cause(r.ctx); !r.cfg.Plan.DryRun {
		r.planner.Stop(time.Now(), cause)
		r.runActions()
		if r.audit() {
			r.lastBeat()
		}
		if r.cfg.OnLags != nil {
			r.cfg.OnLags(r.planner.Lags())
		}
	}
	return r.end()
}

func (r *run) step(bool) (more bool) {
	if more = r.next != nil && r.hasRoom(); more && r.observe(r.next) {
		r.next = nil
		r.planner.EndScan(time.Now())
	}
	more = r.continuePass() || more
	r.answered.Store(r.cfg.Plan.Receipts && r.planner.Answered())
	switch {
	case r.ctx.Err() != nil:
	case r.hasBatches() && !r.connecting: // only now, so that a mistyped name needs no broker
		r.connecting = true
		r.tasks.Go(func() {
			if session := r.open(r.ctx); session != nil {
				r.sendAll(session)
			}
		})
	case r.planner.Finished() && (r.flushed || !r.connecting):
		r.fail(errFinished)
	case r.planner.Exhausted() && !r.hasBatches() && !r.closing:
		r.closing = true
		close(r.outbox.batches)
		close(r.urgent.batches)
	}
	return more
}

// open connects, and reads receipts until the run ends. If that fails, it ends the run and returns nil.
func (r *run) open(life context.Context) *transfer.Session {
	session, listener := r.connect(life)
	r.inbox <- r.tellRoster // with the topic's id, which is known only now
	if listener != nil {
		r.tasks.Go(func() { r.fail(r.listen(listener)) })
	}
	return session
}

// sendAll keeps the session open until the run ends, since only it can tell that Kafka has lost the records, and
// that no receipt will come.
func (r *run) sendAll(session *transfer.Session) {
	r.feed(session)
	if r.cfg.Plan.Receipts {
		session.Drain()
	} else {
		session.Flush()
	}
	if session.Context().Err() == nil {
		r.inbox <- func() { r.flushed = true }
	}
	<-session.Context().Done()
	r.fail(session.Close())
}
