package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"chunkline/source/internal/scan"
)

// After is what a watcher does with a file that has been published.
type After string

// The choices.
const (
	Keep   After = "keep"
	Move   After = "move"
	Delete After = "delete"
)

// disposal checks the settings for After, and that files can be moved or deleted as they ask. It returns nil for
// Keep.
func (c *WatchConfig) disposal(files *scan.Tree) (disposal scan.Disposal, err error) {
	switch {
	case c.Resends < 0:
		return nil, &ConfigError{"resends", errors.New("is negative")}
	case c.After != Move && c.MoveTo != "":
		return nil, &ConfigError{"move-to", errors.New("is only for --after move")}
	case c.After == Keep || c.After == "":
		return nil, nil
	case c.After == Delete:
		return scan.Delete, c.probeRename(files.Root, files.Root)
	case c.After != Move:
		return nil, &ConfigError{"after", fmt.Errorf("%q is not keep, move or delete", c.After)}
	case c.MoveTo == "":
		return nil, &ConfigError{"move-to", errors.New("is required with --after move")}
	}
	moved, err := c.ensureDir(c.MoveTo, 0o777)
	if err != nil {
		return nil, &ConfigError{"move-to", err}
	}
	if scan.Contains(moved, files.Root) {
		return nil, &ConfigError{"move-to", errors.New("is the watched directory or holds it; choose one beside or within it")}
	}
	files.Moved = c.MoveTo
	return scan.MoveTo(c.MoveTo), c.probeRename(files.Root, c.MoveTo)
}

// probeRename creates a temporary file and renames it from one directory to the other. Only trying can tell
// whether that works, since two mounts of one device have the same device number.
func (c *WatchConfig) probeRename(from, to string) error {
	if c.DryRun {
		return nil
	}
	probe, err := os.CreateTemp(from, ".chunkline-probe-")
	if err != nil {
		return &ConfigError{"after", fmt.Errorf("%s needs permission to write in %s: %w", c.After, from, scan.Cause(err))}
	}
	target := filepath.Join(to, filepath.Base(probe.Name()))
	if err := errors.Join(probe.Close(), os.Rename(probe.Name(), target)); err != nil {
		_ = os.Remove(probe.Name())
		if c.After == Delete {
			return &ConfigError{"after", fmt.Errorf("delete must be able to rename files in %s: %w", from, err)}
		}
		return &ConfigError{"move-to", fmt.Errorf("must be writable and on the watched directory's file system: %w", err)}
	}
	return os.Remove(target)
}
