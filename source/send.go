package source

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"time"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
)

const sendJournal = "send.db"

// Send sends each named file under its base name, and the files below each
// named directory under their names relative to it. It returns nil once Kafka
// has every chunk of them all.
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
	tally := results{onResult: cfg.OnResult}
	report := func(o transfer.Outcome) {
		if !o.Interrupted || ctx.Err() == nil {
			tally.report(o)
		}
	}
	settings := cfg.session(j, report, progress.advance)

	// Connecting waits for the first good file, so that a mistyped name is
	// reported without a broker.
	var session *transfer.Session
	for batch := range batches(files, report) {
		if session == nil {
			if session, err = cfg.connect(ctx, settings); err != nil {
				return err
			}
		}
		session.Send(batch)
	}
	if err = context.Cause(ctx); session != nil {
		session.Flush()
		err = session.Close()
	}
	return tally.summary(err)
}

// summary returns Send's error, given what ended it early if anything did.
func (r *results) summary(cause error) error {
	switch {
	case r.failed == 0:
		return cause
	case cause != nil:
		return fmt.Errorf("%d of %d files not sent: %w", r.failed, r.failed+r.sent, cause)
	}
	return fmt.Errorf("%d of %d files not sent", r.failed, r.failed+r.sent)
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
