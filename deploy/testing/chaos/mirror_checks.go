package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/roster"
	"chunkline/storage"
)

const snapshotFolder = "snapshots"

// sighting is what a reader has seen of a numbered file.
type sighting uint8

const (
	notYet sighting = iota
	there
	gone
)

// treeCopy is a site's copy of the tree, and what its reader has seen.
type treeCopy struct {
	*run
	*destination
	seen             map[int64]sighting
	checked, returns int
}

func (c *treeCopy) get(ctx context.Context, name string) ([]byte, error) {
	if c.destination.dir == "" {
		return c.Read(ctx, mirrorPrefix+"/"+name)
	}
	return os.ReadFile(filepath.Join(c.destination.dir, mirrorPrefix, name))
}

// watch reads the foreign and the numbered files until ctx ends.
func (c *treeCopy) watch(ctx context.Context) error {
	for pause(ctx, 300*time.Millisecond) {
		if err := c.look(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("wrong read at %s of %s: %w", time.Now().Format("15:04:05.000"), c.name, err)
		}
	}
	return nil
}

// look fails if a file is gone that the sender has not deleted.
func (c *treeCopy) look(ctx context.Context) error {
	for _, name := range foreignFiles {
		if data, err := c.get(ctx, name); err != nil || string(data) != name {
			return errors.Join(err, fmt.Errorf("the foreign file %s holds %q", name, data))
		}
	}
	paths, err := c.list(ctx, c.destination, mirrorPrefix+"/numbered")
	if c.checked += len(foreignFiles); err != nil {
		return err
	}
	for n := range c.tree.written.Load() {
		was, is := c.seen[n], slices.Contains(paths, mirrorPrefix+"/"+numbered(n))
		if was == there && !is { // a listing can miss a file that is being replaced
			_, err := c.get(ctx, numbered(n))
			is = !rig.Absent(err)
		}
		switch {
		case is:
			if c.seen[n] = there; was == gone {
				c.returns++
			}
		case was != there:
		case n < numberedStay || n > c.tree.deleted.Load():
			return fmt.Errorf("%s is gone, and the sender still has it", numbered(n))
		default:
			c.seen[n] = gone
		}
	}
	c.checked++
	return nil
}

func (c *treeCopy) gone() (files int) {
	for _, s := range c.seen {
		if s == gone {
			files++
		}
	}
	return files
}

// checkKept fails unless each numbered file that was seen to go is among the versions.
func (c *treeCopy) checkKept(ctx context.Context) error {
	if c.gone() == 0 {
		return fmt.Errorf("%s was seen to delete no file, so the run proves nothing about deletions", c.name)
	}
	for n, s := range c.seen {
		if s != gone {
			continue
		}
		var kept []string
		var err error
		if prefix := storage.VersionsOf(mirrorPrefix + "/" + numbered(n)); c.destination.dir == "" {
			kept, err = c.Keys(ctx, prefix)
		} else {
			kept, err = fs.Glob(os.DirFS(c.destination.dir), prefix+"*")
		}
		if len(kept) == 0 {
			return errors.Join(err, fmt.Errorf("%s has deleted %s, and has not kept it", c.name, numbered(n)))
		}
	}
	return nil
}

// equals says how the copy, less the foreign files, differs from the tree.
func (c *treeCopy) equals(ctx context.Context) error {
	want, err := rig.ListTree(c.tree.dir)
	if err != nil {
		return err
	}
	if dir := c.destination.dir; dir != "" {
		got, err := rig.ListTree(filepath.Join(dir, mirrorPrefix))
		for _, name := range foreignFiles {
			want[name] = got[name]
		}
		return errors.Join(err, want.Compare(filepath.Join(dir, mirrorPrefix)))
	}
	keys, err := c.Keys(ctx, mirrorPrefix+"/")
	if err != nil {
		return err
	}
	for _, key := range keys {
		if name := strings.TrimPrefix(key, mirrorPrefix+"/"); !strings.HasPrefix(want[name], "-") && !slices.Contains(foreignFiles, name) {
			return fmt.Errorf("it has %s, which is no file of the sender's", name)
		}
	}
	for name, description := range want {
		if description[0] != '-' {
			continue
		}
		sent, sentErr := os.ReadFile(filepath.Join(c.tree.dir, name))
		if got, err := c.get(ctx, name); errors.Join(sentErr, err) != nil || !bytes.Equal(got, sent) {
			return errors.Join(sentErr, err, fmt.Errorf("its %s is not the sender's", name))
		}
	}
	return nil
}

func (r *run) currentSnapshot() string {
	return filepath.Join(r.receivers[0].disk.path(snapshotFolder), mirrorPrefix, "current")
}

// readSnapshots checks, until ctx ends, that each tree which "current" names is one that the sender has had, and is no older than the last.
func (r *run) readSnapshots(ctx context.Context, switches *atomic.Int64) error {
	for last := ""; pause(ctx, 50*time.Millisecond); {
		dir, err := filepath.EvalSymlinks(r.currentSnapshot())
		if dir == last || last == "" && rig.Absent(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("the link to the snapshot: %w", err)
		}
		listing, err := rig.ListTree(dir)
		if _, pruned := os.Stat(dir); pruned != nil {
			continue
		}
		if err != nil || dir < last || !r.tree.hasBeen(listing) {
			return errors.Join(err, fmt.Errorf("the snapshot %s, after %s, is no tree that the sender has had since: %q", dir, last, listing))
		}
		last = dir
		switches.Add(1)
	}
	return nil
}

// settleMirror waits until every site, and the current snapshot, equals the tree.
func (r *run) settleMirror(ctx context.Context, copies []*treeCopy) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	start := time.Now()
	if err := r.Await(ctx, "every site to equal the tree", func() error {
		for i, client := range []*api.Client{r.API, r.receivers[0].api, r.receivers[1].api} {
			s, err := client.Status(ctx)
			if err == nil && (len(s.Mirrors) != 1 || s.Mirrors[0].State != roster.Applied || s.Files.Receiving+s.Files.Merging > 0) {
				err = fmt.Errorf("its files are %+v, and its mirrors %+v", s.Files, s.Mirrors)
			}
			if err = errors.Join(err, copies[i].equals(ctx)); err != nil {
				pause(ctx, time.Second) // comparing is costly
				return fmt.Errorf("%s: %w", copies[i].name, err)
			}
		}
		want, err := rig.ListTree(r.tree.dir)
		return errors.Join(err, want.Compare(r.currentSnapshot()+"/"))
	}); err != nil {
		return err
	}
	fmt.Printf("every site was equal after %s\n", time.Since(start).Round(time.Second))
	return r.checkSender(0)
}
