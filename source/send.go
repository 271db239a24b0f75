package source

import (
	"context"
	"fmt"
	"io/fs"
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
// A file that cannot be sent holds up no other. It goes to Config.OnResult, and
// Send's error counts it. If ctx ends, Send returns promptly, and a later call
// resumes the files that it had begun. Calls may share a StateDir.
func Send(ctx context.Context, cfg Config, names ...string) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	j, err := journal.Share(ctx, filepath.Join(cfg.StateDir, sendJournal), cfg.Topic)
	if err != nil {
		return err
	}
	if err := j.Prune(ctx, time.Now(), func(string) bool { return false }); err != nil {
		return err
	}
	state, err := os.Stat(cfg.StateDir)
	if err != nil {
		return err
	}

	files := find(ctx, names, cfg.Prefix, state)
	progress := meter{onProgress: cfg.OnProgress}
	if cfg.OnProgress != nil {
		progress.progress.Total = totalSize(files)
	}
	tally := &results{onResult: cfg.OnResult, onReceipt: cfg.OnReceipt}
	err = cfg.send(ctx, j, files, tally, progress.advance)
	if cfg.Wait {
		return summary(tally.failed+tally.unpublished, tally.failed+tally.sent, "published", err)
	}
	return summary(tally.failed, tally.failed+tally.sent, "sent", err)
}

// send returns what ended it early, if anything did. Unless that was ctx, every
// file has been reported.
func (c *Config) send(ctx context.Context, j *journal.Journal, files iter.Seq2[tree.File, error], tally *results, advance func(int64)) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if c.Timeout > 0 {
		defer time.AfterFunc(c.Timeout, func() { fail(fmt.Errorf("timed out after %s", c.Timeout)) }).Stop()
	}
	waiting := newWaiter(c.WaitFor, tally)
	report := func(o transfer.Outcome) {
		if !o.Interrupted || ctx.Err() == nil {
			tally.report(o)
		}
		waiting.settle(o)
	}
	settings := c.session(j, report, advance)
	if c.Wait {
		settings.Begun = waiting.begun
	}

	// Connecting waits for the first good file, so that a mistyped name is
	// reported without a broker.
	stopListening := func() {}
	defer func() { stopListening() }()
	connect := sync.OnceValues(func() (*transfer.Session, error) {
		if c.Wait {
			listener, err := c.listen(running)
			if err != nil {
				return nil, err
			}
			stopListening = waiting.follow(running, fail, listener)
		}
		return c.connect(running, settings)
	})
	var session *transfer.Session
	for batch := range batches(files, report) {
		var err error
		switch session, err = connect(); {
		case err == nil:
			session.Send(batch)
		case running.Err() == nil:
			return err
		default:
			for _, f := range batch.Files {
				report(transfer.Outcome{File: f, Err: context.Cause(running), Interrupted: true})
			}
		}
	}
	err := context.Cause(running)
	if session != nil {
		session.Flush()
		err = session.Close()
	}
	if err == nil {
		err = waiting.wait(running)
	}
	if err != nil {
		waiting.giveUp(err)
	}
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

// find yields the files that names stand for, with an error for those that
// cannot be sent.
func find(ctx context.Context, names []string, prefix string, state fs.FileInfo) iter.Seq2[tree.File, error] {
	return func(yield func(tree.File, error) bool) {
		taken := map[string]string{} // local names by path; within one name, paths cannot clash
		for _, name := range names {
			for f, err := range expand(name, prefix, state) {
				if err == nil && len(names) > 1 {
					switch other, clash := taken[f.Path]; {
					case other == f.Local():
						continue
					case clash:
						err = fmt.Errorf("its path %q is already that of %s", f.Path, other)
					default:
						taken[f.Path] = f.Local()
					}
				}
				if ctx.Err() != nil || !yield(f, err) {
					return
				}
			}
		}
	}
}

// expand follows name if it is a link, since the user chose it.
func expand(name, prefix string, state fs.FileInfo) iter.Seq2[tree.File, error] {
	return func(yield func(tree.File, error) bool) {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			yield(tree.File{Name: name}, tree.Cause(err))
		case info.IsDir():
			tree.Tree{Root: name, Prefix: prefix, State: state}.Walk(".", nil)(yield)
		default:
			yield(tree.Named(name, prefix, info))
		}
	}
}

// batches groups the good files and reports the others.
func batches(files iter.Seq2[tree.File, error], report func(transfer.Outcome)) iter.Seq[tree.Batch] {
	return func(yield func(tree.Batch) bool) {
		var batch tree.Batch
		for f, err := range files {
			if err != nil {
				report(transfer.Outcome{File: f, Err: err})
				continue
			}
			if batch.Add(f); batch.Full() {
				if !yield(batch) {
					return
				}
				batch = tree.Batch{}
			}
		}
		if len(batch.Files) > 0 {
			yield(batch)
		}
	}
}

func totalSize(files iter.Seq2[tree.File, error]) (total int64) {
	for f, err := range files {
		if err == nil {
			total += f.Stamp.Size
		}
	}
	return total
}
