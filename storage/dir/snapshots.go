package dir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Each mirror has a folder among the snapshots, which is named by its prefix. That has a tree of hard links for each of
// the last manifests, and the link currentLink to one of them. A tree is built under a hidden name, and then renamed.
const (
	currentLink    = "current"
	unfinished     = ".unfinished"
	keptSnapshots  = 5
	snapshotLayout = "20060102T150405.000000000Z"

	opSnapshot = "make the snapshot"
)

var snapshotName = regexp.MustCompile(`^\d{8}T\d{6}\.\d{9}Z(-\d{3})?$`)

// Snapshots is the storage.Snapshots of a directory that has one writer.
type Snapshots struct {
	of   *Directory
	path string
}

// Snapshots returns those that are kept in a folder, which it creates. d must have been set up.
func (d *Directory) Snapshots(folder string) (*Snapshots, error) {
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := os.MkdirAll(folder, fs.ModePerm); err != nil {
		return nil, err
	}
	dest, destErr := filepath.EvalSymlinks(root.Name())
	folder, err = filepath.Abs(folder)
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err = cmp.Or(destErr, err); err != nil {
		return nil, err
	}
	for _, pair := range [][2]string{{dest, folder}, {folder, dest}} {
		if within, err := filepath.Rel(pair[0], pair[1]); err == nil && filepath.IsLocal(within) {
			return nil, fmt.Errorf("%s and the destination must not lie within each other, since senders could then change a snapshot", folder)
		}
	}
	trial := filepath.Join(folder, ".trial")
	_ = os.Remove(trial) // the link says why one that is left is in its way
	if err := os.Link(filepath.Join(dest, markerFile), trial); err != nil {
		return nil, fmt.Errorf("snapshots are hard links, so %s must be on the destination's file system: %w", folder, err)
	}
	return &Snapshots{d, folder}, os.Remove(trial)
}

// Begin implements storage.Snapshots.
func (s *Snapshots) Begin(prefix string, created time.Time, afresh bool) (storage.Snapshot, error) {
	all, err := os.OpenRoot(s.path)
	if err != nil {
		return nil, unavailable(opSnapshot, err)
	}
	defer all.Close()
	folder := cmp.Or(url.PathEscape(prefix), ".")
	if folder == currentLink || folder == unfinished || snapshotName.MatchString(folder) { // as the mirror without a prefix has
		folder += "%"
	}
	t := &snapshot{of: s.of, name: created.UTC().Format(snapshotLayout)}
	if err = all.MkdirAll(folder, fs.ModePerm); err == nil {
		t.root, err = all.OpenRoot(folder)
	}
	if err != nil {
		return nil, ofPath(opSnapshot, err)
	}
	if to, _ := t.root.Readlink(currentLink); !afresh && strings.HasPrefix(to, t.name) {
		if _, err := t.root.Lstat(to); err == nil {
			return nil, t.root.Close()
		}
	}
	if t.source, err = s.of.enter(); err != nil {
		t.root.Close()
		return nil, err
	}
	if err := removeTree(t.root, unfinished); err != nil {
		t.Close()
		return nil, ofPath(opSnapshot, err)
	}
	return t, nil
}

type snapshot struct {
	of           *Directory
	source, root *os.Root
	name         string
	open         []storage.Entry // the directories that later entries may be in, outermost first
}

func (t *snapshot) Add(ctx context.Context, e storage.Entry, g chunk.Generation) error {
	e.Path = path.Join(unfinished, e.Path)
	err := t.closeUntil(path.Dir(e.Path))
	switch {
	case err != nil:
	case e.Mode.IsDir():
		err, t.open = t.root.Mkdir(e.Path, ownerAccess), append(t.open, e)
	case e.Mode.IsRegular():
		return t.link(ctx, e.Path, g)
	default:
		if err = t.root.Symlink(e.Target, e.Path); err == nil {
			err = unlessDeclined(setLinkTime(t.root, e.Path, e.ModTime))
		}
	}
	if err != nil {
		return ofPath(opSnapshot, err)
	}
	return nil
}

// link gives a published file a name in the snapshot, and checks that it is the generation.
func (t *snapshot) link(ctx context.Context, name string, g chunk.Generation) error {
	found, err := t.of.examine(ctx, t.source, g.Path)
	if err != nil {
		return err
	} else if found == nil {
		return storage.ErrNotListed
	}
	defer found.close()
	if !found.AsSent() || found.Generation.Compare(g) != 0 {
		return storage.ErrNotListed
	}
	// A name that the file system takes for that of a link must not lead the write elsewhere.
	if _, err := lstatInside(t.root, name); !errors.Is(err, fs.ErrNotExist) {
		return ofPath(opSnapshot, cmp.Or(err, fs.ErrExist))
	}
	if err := os.Link(filepath.Join(t.source.Name(), g.Path), filepath.Join(t.root.Name(), name)); errors.Is(err, fs.ErrNotExist) {
		return storage.ErrNotListed
	} else if err != nil {
		return ofPath(opSnapshot, err)
	}
	if info, err := t.root.Lstat(name); err != nil {
		return ofPath(opSnapshot, err)
	} else if !os.SameFile(info, found.info) {
		return storage.ErrNotListed
	}
	return nil
}

// closeUntil finishes the directories that are complete, up to the given one.
func (t *snapshot) closeUntil(folder string) error {
	for n := len(t.open) - 1; n >= 0 && t.open[n].Path != folder; n-- {
		e := t.open[n]
		t.open = t.open[:n]
		if err := errors.Join(
			unlessDeclined(t.root.Chmod(e.Path, e.Mode.Perm()|0o500)), unlessDeclined(t.root.Chtimes(e.Path, time.Time{}, e.ModTime)), syncFolder(t.root, e.Path),
		); err != nil {
			return err
		}
	}
	return nil
}

func (t *snapshot) Switch() error {
	if err := t.closeUntil(""); err != nil {
		return ofPath(opSnapshot, err)
	}
	paths, err := listFolder(t.root, ".", "")
	if err != nil {
		return ofPath(opSnapshot, err)
	}
	var earlier []string
	for _, name := range paths {
		if name = path.Base(name); snapshotName.MatchString(name) {
			earlier = append(earlier, name)
		}
	}
	slices.Sort(earlier)
	name := t.name
	for n := 2; slices.ContainsFunc(earlier, func(other string) bool { return strings.HasPrefix(other, t.name) && other >= name }) && n < 1000; n++ {
		name = fmt.Sprintf("%s-%03d", t.name, n)
	}
	for _, step := range []func() error{
		func() error { return t.root.Rename(unfinished, name) },
		func() error { return t.root.Symlink(name, unfinished) },
		func() error { return syncFolder(t.root, ".") },
		func() error { return t.root.Rename(unfinished, currentLink) },
		func() error { return syncFolder(t.root, ".") },
	} {
		if err := step(); err != nil {
			return ofPath(opSnapshot, err)
		}
	}
	for _, old := range earlier[:max(0, len(earlier)-(keptSnapshots-1))] {
		if t.root.Rename(old, unfinished) == nil { // so that no half of it is left under its name
			_ = removeTree(t.root, unfinished) // else the next snapshot does, or says why it cannot
		}
	}
	return nil
}

func (t *snapshot) Close() {
	_ = removeTree(t.root, unfinished) // else the next snapshot does
	t.root.Close()
	t.source.Close()
}

// removeTree is RemoveAll for a tree that may have read-only folders.
func removeTree(root *os.Root, name string) error {
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		_ = fs.WalkDir(root.FS(), name, func(name string, entry fs.DirEntry, err error) error { // RemoveAll says what stays
			if err == nil && entry.IsDir() {
				err = openUp(root, name)
			}
			return err
		})
	}
	return root.RemoveAll(name)
}
