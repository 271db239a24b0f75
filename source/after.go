package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"chunkline/source/event"
	"chunkline/source/internal/journal"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/tree"
	"chunkline/source/internal/watcher"
)

// After is what a watcher does with a file that has been published.
type After string

// The choices.
const (
	Keep   After = "keep"
	Move   After = "move"
	Delete After = "delete"
)

// disposal checks the settings, and that files can be taken from the tree as
// they ask. It returns nil for Keep.
func (c *WatchConfig) disposal(files *tree.Tree) (take tree.Disposal, err error) {
	switch {
	case c.Resends < 0:
		return nil, &ConfigError{"resends", errors.New("is negative")}
	case c.After != Move && c.MoveTo != "":
		return nil, &ConfigError{"move-to", errors.New("is only for --after move")}
	case c.After == Keep || c.After == "":
		return nil, nil
	case c.After == Delete:
		return tree.Delete, c.rehearse(files.Root, files.Root)
	case c.After != Move:
		return nil, &ConfigError{"after", fmt.Errorf("%q is not keep, move or delete", c.After)}
	case c.MoveTo == "":
		return nil, &ConfigError{"move-to", errors.New("is required with --after move")}
	}
	if files.Moved, err = c.directory(c.MoveTo, 0o777); err != nil {
		return nil, &ConfigError{"move-to", err}
	}
	if contains(files.Moved, files.Root) {
		return nil, &ConfigError{"move-to", errors.New("is the watched directory or holds it; choose one beside or within it")}
	}
	return tree.MoveTo(c.MoveTo), c.rehearse(files.Root, c.MoveTo)
}

// contains reports whether outer is dir or one of its ancestors.
func contains(outer os.FileInfo, dir string) bool {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for dir, _ = filepath.Abs(dir); ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, outer) {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
}

// rehearse renames a file of its own. Nothing else tells two mounts of one
// device apart.
func (c *WatchConfig) rehearse(from, to string) error {
	if c.DryRun {
		return nil
	}
	probe, err := os.CreateTemp(from, ".chunkline-probe-")
	if err != nil {
		return &ConfigError{"after", fmt.Errorf("%s needs leave to write in %s: %w", c.After, from, tree.Cause(err))}
	}
	target := filepath.Join(to, filepath.Base(probe.Name()))
	if err := errors.Join(probe.Close(), os.Rename(probe.Name(), target)); err != nil {
		_ = os.Remove(probe.Name())
		return &ConfigError{"move-to", fmt.Errorf("must be writable and on the watched directory's file system: %w", err)}
	}
	return os.Remove(target)
}

// receipts starts listening. It returns no listener if the watcher has no use
// for receipts, or can do without and may not read them.
func (c *WatchConfig) receipts(ctx context.Context, take tree.Disposal, r *results) (*receipt.Listener, *watcher.Receipts, error) {
	if take == nil && c.Resends == 0 {
		return nil, nil, nil
	}
	listener, err := c.listen(ctx)
	if err != nil && take == nil && c.ReplyTo == "" && ctx.Err() == nil {
		c.Log.Warn("going on without receipts, so files that fail are not sent again", "reason", err)
		return nil, nil, nil
	}
	return listener, &watcher.Receipts{
		Groups: c.WaitFor, Resends: c.Resends, Take: take,
		Tell: func(f tree.File, e journal.Entry, err error) { r.answer(f, e.Generation(), err) },
	}, err
}

// keepListening replaces each listener that fails until ctx ends. The watcher
// then asks for what it may have missed.
func (c *WatchConfig) keepListening(ctx context.Context, listener *receipt.Listener, w *watcher.Watcher) error {
	var err error
	missed := false
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if listener != nil {
			// Asking costs chunks, so it waits until the topic has proved readable.
			asking := time.AfterFunc(provenAfter, func() { w.AskAgain(ctx) })
			if !missed {
				asking.Stop()
			}
			err = listener.Run(ctx, func(events []event.Event) { w.Hear(ctx, events) })
			asking.Stop()
			listener.Close()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		c.Log.Warn("receipts were interrupted; listening again", "in", pause, "reason", err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		missed = true
		listener, err = c.listen(ctx)
	}
}
