package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"chunkline/source/internal/journal"
	"chunkline/source/internal/transfer"
	"chunkline/source/internal/tree"
	"chunkline/source/internal/watcher"
)

const (
	watchJournal = "watch.db"
	scanEvery    = 10 * time.Second

	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
	provenAfter  = 2 * time.Second
)

// WatchConfig is the settings of a watcher.
type WatchConfig struct {
	Config

	// MinAge is how long the watcher must have seen a file unchanged before it
	// takes it. At zero it may take a file that is still being written.
	MinAge time.Duration

	// After is what happens to a file once it is published, by default Keep.
	After After
	// MoveTo is the directory for Move, on the watched one's file system.
	MoveTo string
	// Resends is how often one version of a file is sent again after a failure
	// which that can mend. With Keep and no resends, receipts are not read.
	Resends int
}

// Watch sends the files below dir under their names relative to it, and again
// whenever they change. It leaves out hidden names, *.tmp and *.part. It
// returns nil when ctx ends, and an error if it cannot start or cannot read
// its journal. A StateDir serves one watcher at a time.
func Watch(ctx context.Context, cfg WatchConfig, dir string) error {
	if err := cfg.complete(); err != nil {
		return err
	}
	if cfg.MinAge < 0 {
		return &ConfigError{"min-age", errors.New("is negative")}
	}
	files, err := cfg.tree(dir)
	if err != nil {
		return err
	}
	take, err := cfg.disposal(&files)
	if err != nil {
		return err
	}
	j, err := journal.Hold(ctx, filepath.Join(cfg.StateDir, watchJournal), cfg.Topic)
	if errors.Is(err, journal.ErrLocked) {
		return fmt.Errorf("another watcher is using the state directory %s", cfg.StateDir)
	} else if err != nil {
		return err
	}

	if err = cfg.watch(ctx, files, take, j); ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, j.Close())
}

func (c *WatchConfig) watch(ctx context.Context, files tree.Tree, take tree.Disposal, j *journal.Journal) error {
	tally := &results{onResult: c.OnResult, onReceipt: c.OnReceipt}
	listener, receipts, err := c.receipts(ctx, take, tally)
	if err != nil {
		return err
	}
	w := watcher.New(watcher.Config{
		Tree: files, Journal: j, MinAge: c.MinAge, ScanEvery: scanEvery, Log: c.Log, Complain: tally.report,
		Receipts: receipts,
	})
	group, running := errgroup.WithContext(ctx)
	settings := c.session(j, func(o transfer.Outcome) {
		if o.Err == nil {
			tally.report(o)
		}
		w.Settle(running, o)
	}, func(int64) {})
	settings.Ask = true
	if listener != nil {
		group.Go(func() error { return c.keepListening(running, listener, w) })
	}
	group.Go(func() error { return w.Run(running) })
	group.Go(func() error {
		session, err := c.connect(running, settings)
		if err != nil {
			return err
		}
		c.Log.Info("watching", "dir", files.Root, "topic", c.Topic)
		return keepSending(running, session, settings, w.Batches())
	})
	return group.Wait()
}

func (c *WatchConfig) tree(dir string) (tree.Tree, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return tree.Tree{}, fmt.Errorf("watch %s: %w", dir, tree.Cause(err))
	}
	if !info.IsDir() {
		return tree.Tree{}, fmt.Errorf("watch %s: not a directory", dir)
	}
	if err := os.MkdirAll(c.StateDir, 0o700); err != nil {
		return tree.Tree{}, fmt.Errorf("state directory: %w", err)
	}
	state, err := os.Stat(c.StateDir)
	if err != nil {
		return tree.Tree{}, fmt.Errorf("state directory: %w", err)
	}
	if os.SameFile(info, state) {
		return tree.Tree{}, &ConfigError{"state-dir", errors.New("is the watched directory itself")}
	}
	return tree.Tree{Root: dir, Prefix: c.Prefix, Skip: unready, State: state}, nil
}

// unready reports whether a name is one that programs write under before they
// rename the finished file.
func unready(base string) bool {
	ext := strings.ToLower(filepath.Ext(base))
	return strings.HasPrefix(base, ".") || ext == ".tmp" || ext == ".part"
}

// keepSending replaces each session that fails until ctx ends. A new session
// learns the topic afresh, and the watcher hands it the interrupted files.
func keepSending(ctx context.Context, session *transfer.Session, settings transfer.Config, due <-chan tree.Batch) error {
	pause, opened := firstPause, time.Now()
	err := drain(session, due)
	for ctx.Err() == nil {
		if time.Since(opened) > longestPause {
			pause = firstPause
		}
		settings.Producer.Log.Warn("sending was interrupted; starting again", "in", pause, "reason", err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		pause, opened = min(2*pause, longestPause), time.Now()
		if session, err = transfer.Open(ctx, settings); err == nil {
			err = drain(session, due)
		}
	}
	return ctx.Err()
}

func drain(session *transfer.Session, due <-chan tree.Batch) error {
	for {
		select {
		case batch := <-due:
			session.Send(batch)
		case <-session.Done():
			return session.Close()
		}
	}
}
