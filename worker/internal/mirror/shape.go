package mirror

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/manifest"
	"chunkline/storage"
)

// clearWay removes what the mirror has put where the manifest lists something of another kind, since a file that is
// lacking may be waiting for that. A directory goes only in a later comparison than its files.
func (c *comparison) clearWay() error {
	if c.blocked > 0 {
		c.result.Cleared = true
		return c.remove(c.blockers)
	}
	for _, s := range slices.Backward(c.strays) {
		if !s.blocks {
			continue
		}
		removed, err := c.removeStray(s)
		listed := c.table.find(c.header.Name(s.path))
		switch {
		case err != nil:
			return err
		case removed:
			c.result.Cleared = true
		case listed == nil:
		case c.overtaken: // by the files in it
			if listed.state = occupied; listed.kind == manifest.File {
				c.result.Lacks--
			}
		case c.obstacle == nil && listed.taken:
			c.obstacle = refusal{fmt.Errorf("the directory %q is in the way, and is left alone since it has files that the mirror has not put there", s.path)}
		}
	}
	if c.shape == nil {
		return nil
	}
	return c.shape.Sync()
}

func (c *comparison) removeStray(s stray) (removed bool, err error) {
	if !s.isDir {
		if later, err := c.keep(s.path); later || err != nil {
			return false, err
		}
	}
	c.touchParent(c.header.Name(s.path))
	return c.shape.Remove(s.path)
}

// keep keeps what is about to be removed or replaced, unless that is a file of the mirror, which has then come since the walk.
func (c *comparison) keep(path string) (own bool, _ error) {
	found, err := c.Dest.Stat(c.ctx, path)
	if found == nil || c.isOwn(found) {
		return found != nil, err
	}
	_, err = c.Dest.Keep(c.ctx, c.lease(), path, found, storage.ForAWhile)
	return false, err
}

// touchParent notes that a directory's time has to be set again.
func (c *comparison) touchParent(name string) {
	if s := c.table.find(path.Dir(name)); s != nil && s.kind == manifest.Directory && (s.state == unchanged || s.state == similar) {
		s.state = different
	}
}

// claimFolders claims the directories above files that are about to be removed. Their writes may have made them, and
// the next manifest may come before this one has claimed or removed those that it lists.
func (c *comparison) claimFolders(paths []string) error {
	if c.shape == nil {
		return nil
	}
	claimed := map[string]bool{}
	for _, file := range paths {
		for name := path.Dir(c.header.Name(file)); !claimed[name] && name != manifest.Root; name = path.Dir(name) {
			claimed[name] = true
			if err := c.shape.Claim(c.header.Path(name)); err != nil {
				return err
			}
		}
	}
	return c.shape.Sync()
}

// isShaped reports whether the site is to have a directory or a link. A directory that its filter does not take may
// still hold files that it does.
func (c *comparison) isShaped(e *manifest.Entry, s *slot) bool {
	switch {
	case s == nil || s.state == occupied || e.Kind != manifest.Directory && e.Kind != manifest.Link:
		return false
	case e.Kind == manifest.Directory && !s.taken:
		return s.state != absent && c.Filter.MayAdmitBelow(c.header.Path(e.Name))
	}
	return s.taken
}

// eachShaped visits the directories and links that may not be as they are listed. The destination's own directory is none.
func (c *comparison) eachShaped(visit func(*manifest.Entry, *slot) error) error {
	if c.shape == nil || !slices.ContainsFunc(c.table.slots, func(r row) bool {
		return (r.kind == manifest.Directory || r.kind == manifest.Link) && r.state != unchanged
	}) {
		return nil
	}
	var overtaken string // the latest directory whose path a later file has
	return c.eachEntry(nil, func(_ int64, e *manifest.Entry) error {
		if e.Kind == manifest.File || overtaken != "" && len(e.Name) > len(overtaken) && e.Name[:len(overtaken)+1] == overtaken+"/" {
			return nil
		}
		s := c.table.find(e.Name)
		if s != nil && s.state == occupied {
			overtaken = e.Name
		}
		if !c.isShaped(e, s) || s.state == unchanged || c.header.Path(e.Name) == "" {
			return nil
		}
		return visit(e, s)
	})
}

func (c *comparison) makeShapes() error {
	err := c.eachShaped(func(e *manifest.Entry, s *slot) error {
		want := entryOf(&c.header, e)
		if e.Kind == manifest.Link && s.state != similar {
			// The mirror's own link is not kept when its target changes, just as its files are not.
			if owned, err := c.shape.Owns(want.Path); err != nil {
				return err
			} else if !owned || s.state == absent {
				if later, err := c.keep(want.Path); later || err != nil {
					c.overtaken = true
					return err
				}
			}
		}
		if s.state == absent || e.Kind == manifest.Link {
			c.touchParent(e.Name)
		}
		return c.shape.Make(want)
	})
	if c.shape == nil {
		return err
	}
	return cmp.Or(err, c.shape.Sync())
}

// finishShapes removes the directories and links that are no longer listed, and gives the others their modes and times.
func (c *comparison) finishShapes() error {
	if c.shape == nil {
		return nil
	}
	for _, s := range slices.Backward(c.strays) {
		if s.blocks {
			continue
		}
		if _, err := c.removeStray(s); err != nil {
			return err
		}
	}
	return cmp.Or(c.eachShaped(func(e *manifest.Entry, _ *slot) error {
		return c.shape.Adjust(entryOf(&c.header, e), e.Mode == manifest.NoMode)
	}), c.shape.Sync())
}

// snapshot links the manifest's entries into a tree of their own, and makes that the current one.
func (c *comparison) snapshot() error {
	if c.Snapshots == nil {
		return nil
	}
	snapshot, err := c.Snapshots.Begin(c.header.Prefix, c.task.File.Key.Created.AsTime(), c.task.Compare.Repaired)
	if snapshot == nil {
		return err
	}
	defer snapshot.Close()
	var folders []storage.Entry // that the site's filter does not take, and that are made only for what is in them
	if err := c.eachEntry(nil, func(_ int64, e *manifest.Entry) error {
		want, s := entryOf(&c.header, e), c.table.find(e.Name)
		g := chunk.Generation{Path: want.Path, Created: time.Unix(0, e.Created), ID: e.ID}
		want.Path = e.Name
		for n := len(folders); n > 0 && folders[n-1].Path != path.Dir(e.Name); n-- {
			folders = folders[:n-1]
		}
		switch taken := s != nil && s.taken || e.Name == manifest.Root; {
		case !taken && want.Mode.Type() == fs.ModeDir:
			folders = append(folders, want)
			fallthrough
		case !taken:
			return nil
		}
		for ; len(folders) > 0; folders = folders[1:] {
			if err := snapshot.Add(c.ctx, folders[0], chunk.Generation{}); err != nil {
				return err
			}
		}
		return snapshot.Add(c.ctx, want, g)
	}); err != nil {
		return err
	}
	return snapshot.Switch()
}
