package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// Stream is content whose length need not be known.
type Stream struct {
	// Name is the path under which it is sent, after Config.Prefix.
	Name string
	// Body is read until io.EOF. Any other error cancels the generation.
	Body io.Reader
	// SizeHint is about how many bytes there will be. A stream may have 500 GiB
	// or twice the hint, whichever is more, up to the format's 5 TiB.
	SizeHint int64
}

// SendStream sends a stream as one file. It returns nil once Kafka has every
// chunk, or with Config.Wait, once the file is published.
//
// If the body fails or ctx ends, nothing of the stream is ever published, unless
// it had been read to its end. SendStream then returns without waiting for a Read
// that is under way; close the body to end that.
//
// Config.StateDir may be empty. With one, the path's generations stay in order
// when the clock steps back. Calls may run at once, and each has its own
// connections and its own Config.Memory.
func SendStream(ctx context.Context, cfg Config, s Stream) (Result, error) {
	if err := cfg.complete(); err != nil {
		return Result{}, err
	}
	switch {
	case cfg.Changed:
		return Result{}, &ConfigError{"changed", errors.New("is not for a stream, which cannot be compared before it is sent")}
	case cfg.Delta:
		return Result{}, &ConfigError{"delta", errors.New("is not for a stream, which cannot be sent again if the destination has changed")}
	case len(cfg.Last) > 0:
		return Result{}, &ConfigError{"last", errors.New("is not for a stream, which has no directory")}
	}
	f, err := s.file(tree.ExpandDate(cfg.Prefix, time.Now()))
	if err != nil {
		return Result{}, err
	}
	tally := &results{onResult: cfg.OnResult, onReceipt: cfg.OnReceipt}
	if cfg.DryRun {
		f.Version.Size = chunk.UnknownSize
		tally.report(transfer.Outcome{File: f})
		return tally.last, nil
	}
	if cfg.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, cfg.Timeout, cfg.timedOut())
		defer cancel()
	}
	if err := cfg.stream(ctx, f, s, tally); err != nil {
		tally.last.Err = err
	}
	return tally.last, tally.last.Err
}

func (s Stream) file(prefix string) (tree.File, error) {
	f := tree.File{Name: s.Name, Path: path.Join(prefix, s.Name)}
	for _, name := range []string{s.Name, f.Path} {
		if err := chunk.CheckRecordPath(name); err != nil {
			return f, &ConfigError{"name", err}
		}
	}
	switch {
	case s.SizeHint < 0 || s.SizeHint > chunk.MaxFileSize:
		return f, &ConfigError{"size-hint", fmt.Errorf("is %d bytes; a file may have up to 5 TiB", s.SizeHint)}
	case s.Body == nil:
		return f, errors.New("the stream has no body")
	}
	return f, nil
}

func (c *Config) stream(ctx context.Context, f tree.File, s Stream, tally *results) (err error) {
	var j *journal.Journal
	if c.StateDir != "" {
		if j, err = c.sharedJournal(ctx); err != nil {
			return err
		}
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	progress := progressMeter{onProgress: c.OnProgress, progress: Progress{Total: s.SizeHint}}
	settings := c.sessionConfig(j, tally.report, progress.advance)
	waiting := newWaiter(c.WaitFor, tally, c.Log)
	if c.Wait {
		listener, err := c.listen(running)
		if err != nil {
			return err
		}
		defer waiting.listen(running, fail, listener)()
		settings.Begun = waiting.begun
	}

	// Once it is open the session outlives ctx, in order to cancel the generation.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	detach := context.AfterFunc(running, end)
	session, err := c.connect(life, settings)
	if detach(); err != nil {
		if running.Err() != nil {
			return context.Cause(running)
		}
		return err
	}
	defer func() { _ = session.Close() }() // the outcome or the receipt has what ended it
	outcome := session.Stream(running, f, s.Body, s.SizeHint)
	tally.report(outcome)
	waiting.handleOutcome(outcome)
	// Only the session can tell that Kafka has lost the records, and that no receipt will come.
	defer context.AfterFunc(session.Context(), func() { fail(context.Cause(session.Context())) })()
	if err := waiting.wait(running); err != nil {
		waiting.giveUp(err)
	}
	return nil
}
