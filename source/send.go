package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"chunkline/source/internal/engine"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/model"
	"chunkline/source/internal/plan"
	"chunkline/source/internal/scan"
)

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
	if cfg.StateDir == "" {
		return errNoStateDir
	}
	if cfg.Mirror {
		if err := checkMirrored(names); err != nil {
			return err
		}
	}
	limited, cancel := cfg.withTimeout(ctx)
	defer cancel()
	j, err := cfg.journalForSend(limited)
	if err != nil {
		return err
	}
	opts := plan.Options{Once: true, MaxWait: cfg.MaxWait, Receipts: cfg.Wait || cfg.Changed || cfg.Delta || len(cfg.Last) > 0}
	files := &scan.Selection{Tree: cfg.treeAt(""), Names: names, SkipLinks: cfg.SkipLinks}
	files.Tree.State, _ = os.Stat(cfg.StateDir) // which a dry run does not create
	if cfg.Changed && j != nil {
		opts.Skip, files.Tree.Loops = plan.SkipPublished, cfg.loopGuard(j)
	}
	tally := cfg.newResults()
	run := cfg.engineConfig(opts, j, tally)
	if cfg.Mirror {
		files.Tree.Root = names[0]
	}
	closeMirror, err := cfg.openMirror(limited, &run, &files.Tree, "send")
	if err != nil {
		return err
	}
	defer closeMirror() //nolint:errcheck // it only releases a lock
	files.Dates, err = dates(ctx, j, cfg.Prefix)
	if cfg.DryRun && j != nil { // the journal is closed before the files are listed, since other runs wait while it is open
		entries, failure := j.Snapshot(ctx)
		run.Entries, err = entries, errors.Join(err, failure, j.Close())
	}
	if err != nil {
		return err
	}
	if tally.onProgress = cfg.OnProgress; cfg.DryRun {
		tally.onProgress = nil
	} else if cfg.OnProgress != nil && !cfg.Mirror { // what has changed in a mirror is known only as it is sent
		tally.progress.Total = files.Size(ctx)
	}
	err = engine.Send(ctx, limited, run, files)
	if tally.unchanged > 0 && !cfg.Mirror {
		cfg.Log.Info("skipped files that are published and unchanged", "files", tally.unchanged)
	}
	if files.Links > 0 {
		cfg.Log.Info("skipped symbolic links", "links", files.Links, "first", files.FirstLink)
	}
	tally.logSites(cfg.Log, cfg.Mirror)
	return tally.summary(run.Plan, err)
}

// journalForSend opens Send's journal. A dry run reads it only if it decides what is sent, or under which path.
func (c *Config) journalForSend(ctx context.Context) (*journal.Journal, error) {
	switch {
	case !c.DryRun:
		return c.sharedJournal(ctx)
	case c.Mirror: // whose last manifest tells what has changed
	case c.Changed || scan.HasDate(c.Prefix):
		return c.readJournal(ctx, journal.SendFile, "another run is using the journal, so files are listed as if none had been sent")
	}
	return nil, nil
}

// dates reads the dates that a journal has for files, if the prefix has any use for them. j may be nil.
func dates(ctx context.Context, j *journal.Journal, prefix string) (map[string]model.Date, error) {
	if j == nil || !scan.HasDate(prefix) {
		return nil, nil
	}
	return j.Dates(ctx)
}

// withTimeout returns a context that also ends once Timeout has passed.
func (c *Config) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.Timeout == 0 || c.DryRun {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("timed out after %s", c.Timeout))
}

// sharedJournal opens the journal of Send and SendStream, which may mean waiting for other runs.
func (c *Config) sharedJournal(ctx context.Context) (*journal.Journal, error) {
	j, err := journal.OpenShared(ctx, filepath.Join(c.StateDir, journal.SendFile), c.Topic, c.Log)
	if err != nil {
		return nil, stateDirError(err)
	}
	return j, j.Prune(ctx, time.Now(), func(string) bool { return false })
}
