package source

import (
	"context"
	"errors"
	"fmt"
	"os"

	"chunkline/source/chunk"
	"chunkline/source/internal/engine"
	"chunkline/source/internal/mirror"
	"chunkline/source/internal/scan"
	"chunkline/source/manifest"
)

// completeMirror is the part of complete that is about Mirror.
func (c *Config) completeMirror() error {
	_, err := manifest.ParseLimit(c.MaxDelete)
	switch {
	case err != nil:
		return &ConfigError{"max-delete", err}
	case !c.Mirror && c.MaxDelete != "":
		return &ConfigError{"max-delete", errors.New("is only for --mirror")}
	case !c.Mirror:
		return nil
	case scan.HasDate(c.Prefix):
		return &ConfigError{"mirror", errors.New("cannot be used with a date in the prefix, since a mirror is one tree under one prefix")}
	case len(c.Last) > 0:
		return &ConfigError{"mirror", errors.New("cannot be used with --last; its manifest comes last, and has an event of its own")}
	case c.SkipLinks:
		return &ConfigError{"mirror", errors.New("cannot be used with --skip-links; leave links out with --exclude")}
	}
	if err := chunk.CheckMirrorPrefix(c.Prefix); err != nil {
		return &ConfigError{"prefix", err}
	}
	h := c.manifestHeader()
	if err := h.Check(); err != nil {
		return &ConfigError{"mirror", err}
	}
	c.Delta, c.Changed = true, true
	return nil
}

func (c *Config) manifestHeader() manifest.Header {
	limit, _ := manifest.ParseLimit(c.MaxDelete) // completeMirror has checked it
	return manifest.Header{Prefix: c.Prefix, MaxDelete: limit, Filter: c.treeAt("").Filter}
}

// checkMirrored refuses what Send cannot mirror.
func checkMirrored(names []string) error {
	if len(names) != 1 {
		return &ConfigError{"mirror", fmt.Errorf("takes one directory, and was given %d names", len(names))}
	}
	if info, err := os.Stat(names[0]); err != nil {
		return fmt.Errorf("mirror %s: %w; nothing was sent", names[0], scan.Cause(err))
	} else if !info.IsDir() {
		return &ConfigError{"mirror", fmt.Errorf("takes a directory, and %s is none", names[0])}
	}
	return nil
}

// openMirror makes the engine mirror a tree, if Mirror is set. kind is the name of the sender's journal.
func (c *Config) openMirror(ctx context.Context, run *engine.Config, tree *scan.Tree, kind string) (done func() error, _ error) {
	if !c.Mirror {
		return func() error { return nil }, nil
	}
	if root, err := os.Stat(tree.Root); err == nil && os.SameFile(root, tree.State) {
		return nil, &ConfigError{"state-dir", errors.New("is the mirrored directory itself")}
	}
	tree.ManifestRoot = mirror.Folder(c.StateDir, kind, c.Topic, c.Prefix)
	m := &mirror.Mirror{Tree: *tree, Header: c.manifestHeader(), Log: c.Log}
	if !c.DryRun {
		if err := m.Lock(ctx); err != nil {
			return nil, stateDirError(err)
		}
	}
	run.Mirror, run.Session.Twins, run.Session.Mirror = m, m, chunk.MirrorID(c.Prefix)
	run.Plan.Mirror, run.Plan.Prefix, run.Plan.Root = true, c.Prefix, tree.Root
	return m.Close, nil
}
