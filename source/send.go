package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"sync"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

const sendJournal = "send.db"

// Send sends each named file under its base name, and the files below each
// named directory under their names relative to it. It returns nil once Kafka
// has every chunk of them all, or with Config.Wait, once all are published.
//
// A file that cannot be sent goes to Config.OnResult, and Send's error counts it.
// It holds up no other, unless Config.OnError is Halt.
//
// If ctx ends, Send returns promptly, and a later call
// resumes the files that it had begun. Calls may share a StateDir.
func Send(ctx context.Context, cfg Config, names ...string) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	switch {
	case cfg.StateDir == "":
		return errNoStateDir
	case cfg.DryRun:
		return cfg.dryRunSend(ctx, names)
	}
	cfg.Wait = cfg.Wait || cfg.Changed || cfg.Delta || len(cfg.Last) > 0
	began := time.Now()
	j, err := cfg.sharedJournal(ctx)
	if err != nil {
		return err
	}
	state, err := os.Stat(cfg.StateDir)
	if err != nil {
		return err
	}
	dates, err := cfg.dater(ctx, j)
	if err != nil {
		return err
	}

	if cfg.Changed {
		cfg.loops = &loopGuard{cfg: &cfg, journal: j}
	}
	files := cfg.find(ctx, names, state, dates)
	progress := progressMeter{onProgress: cfg.OnProgress}
	if cfg.OnProgress != nil {
		progress.progress.Total = totalSize(cfg.find(ctx, names, state, dater{prefix: cfg.Prefix, dates: dates.dates}))
	}
	tally := &results{onResult: cfg.OnResult, onReceipt: cfg.OnReceipt}
	err = cfg.send(ctx, began, j, cfg.withoutLinks(files, tally), cfg.newMarkers(names, state), tally, progress.advance)
	tally.logSkipped(cfg.Log)
	if errors.As(err, new(*haltError)) { // so the files were not all counted
		return fmt.Errorf("%w; %d files were sent, and any that were under way may still arrive", err, tally.sent)
	}
	if cfg.Wait {
		return summary(tally.failed+tally.unpublished, tally.failed+tally.sent, "published", err)
	}
	return summary(tally.failed, tally.failed+tally.sent, "sent", err)
}

// send returns what ended it early, if anything did. Unless that was ctx, a
// halt or a failure to connect, every file has been reported.
func (c *Config) send(ctx context.Context, began time.Time, j *journal.Journal, files iter.Seq2[tree.File, error], held *markers, tally *results, advance func(int64)) (err error) {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if c.Timeout > 0 {
		timer := time.AfterFunc(c.Timeout-time.Since(began), func() { fail(c.timedOut()) })
		defer timer.Stop()
	}
	waiting := newWaiter(c.WaitFor, tally, c.Log)
	waiting.followed = c.Delta || len(c.Last) > 0
	if c.Changed || waiting.followed {
		waiting.record = &recorder{journal: j}
		stop := waiting.record.start(running)
		defer func() {
			if failure := stop(); failure != nil {
				err = errors.Join(err, failure)
			}
		}()
	}
	halted := func() bool { return errors.As(context.Cause(running), new(*haltError)) }
	report := func(o transfer.Outcome) {
		if !o.Interrupted || ctx.Err() == nil && !halted() {
			tally.report(o)
		}
		if o.Err != nil && !o.Interrupted && c.OnError == Halt {
			fail(&haltError{o.File.Local(), o.Err})
		}
		waiting.handleOutcome(o)
	}
	settings := c.sessionConfig(j, report, advance)
	settings.Latest = true
	if c.Wait {
		settings.Begun = waiting.begun
	}

	// Connecting waits for the first file to send, so that a mistyped name needs no broker.
	stopListening := func() {}
	defer func() { stopListening() }()
	starting, abandon := context.WithCancelCause(running)
	defer abandon(nil)
	connect := sync.OnceValues(func() (*transfer.Session, error) {
		if !c.Wait {
			return c.connect(running, settings)
		}
		session, listener, err := c.connectAndListen(starting, abandon, settings)
		if err == nil {
			stopListening = waiting.listen(running, fail, listener)
		}
		return session, err
	})
	var session *transfer.Session
	var unreachable error // why no session could be opened
	next := &followUps{cfg: c, journal: j, waiter: waiting, tally: tally, markers: held, advance: advance, report: report}
	defer func() { next.abandon(cmp.Or(err, context.Cause(running))) }()
	next.submit = func(batch tree.Batch) (err error) {
		switch session, err = connect(); {
		case err == nil:
			session.Send(batch) // package transfer reads the files and produces their chunks
		case running.Err() == nil:
			unreachable = err
		default:
			for _, f := range batch.Files {
				report(transfer.Outcome{File: f, Err: context.Cause(running), Interrupted: true})
			}
		}
		return unreachable
	}
	if c.Changed { // only Kafka can say whether the journal's receipts are those of this topic
		if session, err = connect(); err == nil {
			if err := c.loops.check(held.names...); err != nil {
				return errors.Join(err, session.Close())
			}
		} else if running.Err() == nil {
			return err
		}
	}
	// A failure ends running, which has the files that are left reported as not sent.
	check := func(err error) {
		if err != nil {
			fail(err)
		}
	}
	for batch := range c.batches(files, next.refuse) {
		if halted() {
			break
		}
		if check(next.offer(running, held.holdBack(batch))); unreachable != nil {
			return unreachable
		}
		check(next.resend(running))
	}
	check(next.run(func() context.Context {
		if session != nil {
			return session.Context()
		}
		return running
	}))
	if unreachable != nil {
		return unreachable
	}
	err = context.Cause(running)
	if session != nil {
		err = c.finish(session, waiting)
	}
	if halted() { // perhaps over a file that only Close has reported
		err = context.Cause(running)
	}
	if err != nil {
		waiting.giveUp(err)
	}
	return err
}

// finish keeps the session open until the receipts are in, since only it can tell that
// Kafka has lost the records, and that no receipt will come.
func (c *Config) finish(session *transfer.Session, waiting *waiter) error {
	flush := session.Flush
	if c.Wait {
		flush = session.Drain
	}
	if flush(); session.Context().Err() != nil {
		return session.Close()
	}
	err := waiting.wait(session.Context())
	_ = session.Close() // every file is journaled and reported
	return err
}

// summary returns Send's error, given what ended it early if anything did.
func summary(failed, total int, goal string, cause error) error {
	switch {
	case failed == 0:
		return cause
	case cause != nil:
		return fmt.Errorf("%d of %d files not %s: %w", failed, total, goal, cause)
	}
	return fmt.Errorf("%d of %d files not %s", failed, total, goal)
}

func (c *Config) timedOut() error { return fmt.Errorf("timed out after %s", c.Timeout) }

// sharedJournal opens the journal of Send and SendStream, which may mean waiting for other runs.
func (c *Config) sharedJournal(ctx context.Context) (*journal.Journal, error) {
	if c.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, c.timedOut())
		defer cancel()
	}
	j, err := journal.OpenShared(ctx, filepath.Join(c.StateDir, sendJournal), c.Topic, c.Log)
	if err != nil {
		return nil, stateDirError(err)
	}
	return j, j.Prune(ctx, time.Now(), func(string) bool { return false })
}
