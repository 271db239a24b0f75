package source

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

// dryRun reports files as if they had been sent. It opens each, to find those
// that cannot be read.
func (c *Config) dryRun(ctx context.Context, files iter.Seq2[tree.File, error]) error {
	tally := &results{onResult: c.OnResult}
	var cause error
	for f, err := range files {
		if err == nil {
			var reader *tree.Reader
			if reader, err = f.Open(); err == nil {
				if open, _ := reader.HasWriter(); open {
					c.Log.Warn("the file is open for writing, and would wait until it is closed or --max-wait releases it", "file", f.Local())
				}
				err = reader.Close()
			}
		}
		if tally.report(transfer.Outcome{File: f, Err: err}); err != nil && c.OnError == Halt {
			cause = &haltError{f.Local(), err}
			break
		}
	}
	return summary(tally.failed, tally.failed+tally.sent, "fit to be sent", errors.Join(cause, ctx.Err()))
}

// readJournal opens a journal for a dry run, which cannot ask Kafka for the topic's identity.
func (c *Config) readJournal(ctx context.Context, name string) (*journal.Journal, error) {
	j, err := journal.OpenReadOnly(ctx, filepath.Join(c.StateDir, name), c.Topic)
	if err != nil {
		return nil, err
	}
	if err := j.Assume(ctx, c.brokersID); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// dryRunSend reads the journal only if that decides what is sent, or under which path.
func (c *Config) dryRunSend(ctx context.Context, names []string) error {
	dates := dater{prefix: c.Prefix}
	entries := map[string]journal.Entry{}
	if c.Changed || tree.HasDate(c.Prefix) {
		// The journal is closed before the files are listed, since other runs wait while it is open.
		switch j, err := c.readJournal(ctx, sendJournal); {
		case err == nil:
			if c.Changed {
				c.loops = &loopGuard{cfg: c, journal: j}
			}
			if dates, err = c.dater(ctx, j); err == nil {
				dates.entry = func(_ context.Context, path string) (journal.Entry, error) { return entries[path], nil }
				_, err = j.Select(ctx, func(e journal.Entry) bool { entries[e.Path] = e; return false })
			}
			if err := errors.Join(err, j.Close(), c.loops.check(names...)); err != nil {
				return err
			}
		case errors.Is(err, journal.ErrLocked):
			c.Log.Warn("another run is using the journal, so files are listed as if none had been sent", "dir", c.StateDir)
		case !errors.Is(err, fs.ErrNotExist):
			return stateDirError(err)
		}
	}
	state, _ := os.Stat(c.StateDir) // it need not exist
	var skipped results
	defer skipped.logSkipped(c.Log)
	return c.dryRun(ctx, func(yield func(tree.File, error) bool) {
		followed := c.newMarkers(names, state)
		for f, err := range c.markersLast(c.withoutLinks(c.find(ctx, names, state, dates), &skipped)) {
			if c.isMarker(f) {
				f.Marker, f.Follows = true, followed.dir(dirOf(f)).newest
			}
			e := entries[f.Path]
			if err == nil && c.Changed && c.unchanged(ctx, f, &e) {
				skipped.unchanged++
			} else if e.Created = time.Now(); !yield(f, err) {
				return
			}
			followed.begin(f)
			followed.end(f, e.Created, nil)
		}
	})
}

// dryRunWatch leaves out what the journal has as sent.
func (c *WatchConfig) dryRunWatch(ctx context.Context, files tree.Tree, removes bool) error {
	j, err := c.readJournal(ctx, watchJournal)
	switch {
	case err == nil:
		defer j.Close()
		if removes {
			j.RequireKnownOrigin()
		}
		c.loops = &loopGuard{cfg: &c.Config, journal: j}
		if err := c.loops.check(files.Root); err != nil {
			return err
		}
	case errors.Is(err, journal.ErrLocked):
		c.Log.Warn("a watcher is using the state directory, so files that it has sent are listed too", "dir", c.StateDir)
	case !errors.Is(err, fs.ErrNotExist):
		return stateDirError(err)
	}
	dates, err := c.dater(ctx, j)
	if err != nil {
		return err
	}
	return c.dryRun(ctx, func(yield func(tree.File, error) bool) {
		for f, err := range c.markersLast(files.Walk(".", nil)) {
			if err == nil {
				f, err = dates.date(ctx, f, f.Name)
			}
			var e journal.Entry
			if err == nil && j != nil {
				e, err = j.Get(ctx, f.Path)
			}
			if ctx.Err() != nil || !stillSent(ctx, f, &e) && !yield(f, err) {
				return
			}
		}
	})
}

// stillSent reports whether f is the version that e records as sent. Like a watcher, it compares the content when
// the file's metadata cannot tell.
func stillSent(ctx context.Context, f tree.File, e *journal.Entry) bool {
	now := time.Now()
	if e.IsSent(f.Version, now) && !e.Writer {
		return true
	}
	if !e.MayBeSent(f.Version, now) {
		return false
	}
	reader, err := f.Open()
	if err != nil {
		return false
	}
	defer reader.Close()
	return reader.Verify(ctx, e.SHA256) == nil
}
