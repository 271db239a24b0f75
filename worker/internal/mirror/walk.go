package mirror

import (
	"fmt"
	"io/fs"
	"path"

	"chunkline/source/chunk"
	"chunkline/source/manifest"
	"chunkline/storage"
)

// found is what the walk has found of the mirror that the manifest does not list.
type found struct {
	// extras are the first of the files, and blockers the first of those that are in a listed path's way.
	extras, blockers []string
	blocked          int
	// strays are the directories and links, in the walk's order.
	strays []stray
	// deletions has the content of each file and link. recent counts those that have come since the baseline.
	deletions []manifest.Content
	recent    int64
	// obstacle is something in a listed path's way that the mirror has not put there.
	obstacle error
}

type stray struct {
	path          string
	isDir, blocks bool
}

// walk compares the store's listing with the table.
func (c *comparison) walk() error {
	unlisted := &statter{comparison: c}
	if err := c.Dest.Walk(c.ctx, c.header.Prefix, func(e storage.Entry) error {
		if chunk.CheckPath(e.Path) != nil { // so no sender has put it there
			return skip(e)
		}
		name := c.header.Name(e.Path)
		switch s := c.table.find(name); {
		case s == nil:
			return c.visitUnlisted(unlisted, e, name)
		case s.kind == manifest.Unknown:
			return skip(e)
		case s.kind == outsideLink && kindOf(e.Mode) == manifest.Link:
			return c.noteStray(e, false, false)
		case s.kind == kindOf(e.Mode):
			s.state = c.stateOf(e, s)
			return c.unlock(e, s)
		case !s.taken && s.kind != outsideLink && (s.kind != manifest.Directory || !c.Filter.MayAdmitBelow(e.Path)):
			return skip(e)
		default:
			return c.visitOtherKind(unlisted, e, s)
		}
	}); err != nil {
		return err
	}
	return unlisted.flush()
}

func skip(e storage.Entry) error {
	if e.Mode.IsDir() {
		return fs.SkipDir
	}
	return nil
}

// unlock gives the owner back the right to read a listed file or to list a directory. Without that, the site could
// neither look at it nor replace it.
func (c *comparison) unlock(e storage.Entry, s *slot) error {
	if c.shape == nil || !s.taken || e.Mode&0o400 != 0 && (!e.Mode.IsDir() || e.Mode&0o100 != 0) {
		return nil
	}
	s.state = different
	return c.shape.Adjust(e, false)
}

func (c *comparison) isUnchanged(e storage.Entry) bool {
	return !e.Changed.IsZero() && e.Changed.UnixNano() < c.baseline.Since
}

func (c *comparison) stateOf(e storage.Entry, s *slot) state {
	switch {
	case c.lookOf(e) != s.look:
		return different
	case s.old && c.isUnchanged(e):
		return unchanged
	}
	return similar
}

// visitOtherKind takes something that has the path of a listed entry of another kind.
func (c *comparison) visitOtherKind(files *statter, e storage.Entry, s *slot) error {
	switch {
	case e.Mode.IsDir():
		return c.noteStray(e, true, true)
	case s.kind == manifest.File: // the file's write keeps it, as it does all that it has not written itself
		s.state = different
		return nil
	case !e.Mode.IsRegular():
		return c.noteInTheWay(e, s)
	}
	return files.stat(e.Path, func(o *storage.Object) error {
		if c.noteFile(e.Path, o, true) {
			s.state = occupied
			return nil
		}
		return c.noteInTheWay(e, s)
	})
}

// noteInTheWay takes a file that is not the mirror's, or a link, where a directory or a link is to be.
func (c *comparison) noteInTheWay(e storage.Entry, s *slot) error {
	if c.shape == nil || s.kind != manifest.Directory { // a link replaces it, as a file would
		return nil
	}
	owned, err := c.shape.Owns(e.Path)
	if owned {
		return c.noteStray(e, true, true)
	} else if err == nil && c.obstacle == nil {
		c.obstacle = refusal{fmt.Errorf("%q is in the way of a directory, and is left alone since the mirror has not put it there", e.Path)}
	}
	return err
}

func (c *comparison) visitUnlisted(files *statter, e storage.Entry, name string) error {
	var above *slot
	respelled := false                                         // it, or a directory above it, has been renamed in case only, and so may be in the new name's way
	for dir := name; above == nil; above = c.table.find(dir) { // the root is always listed
		respelled, dir = respelled || c.shape != nil && c.table.respells(dir), path.Dir(dir)
	}
	isDir, blocks := e.Mode.IsDir(), above.kind != manifest.Directory
	switch {
	case above.kind == manifest.Unknown, !blocks && !c.header.Covers(name, isDir):
		return skip(e)
	case isDir && !c.Filter.MayAdmitBelow(e.Path), !isDir && !c.Filter.Admits(e.Path):
		return skip(e)
	case !e.Mode.IsRegular():
		return c.noteStray(e, blocks || respelled, blocks && isDir)
	case c.baseline.Created == c.created && c.isUnchanged(e): // it was no file of the mirror then
		return nil
	}
	return files.stat(e.Path, func(o *storage.Object) error {
		c.noteFile(e.Path, o, blocks || respelled)
		return nil
	})
}

// noteStray takes something other than a file, if it is the mirror's or anyway is set.
func (c *comparison) noteStray(e storage.Entry, blocks, anyway bool) (err error) {
	owned := anyway
	if !owned && kindOf(e.Mode) != 0 {
		owned, err = c.shape.Owns(e.Path)
	}
	if !owned {
		return err
	}
	c.strays = append(c.strays, stray{e.Path, e.Mode.IsDir(), blocks})
	if kindOf(e.Mode) == manifest.Link && !c.table.isOutside(c.header.Name(e.Path)) {
		c.deletions = append(c.deletions, manifest.LinkContent(e.Target))
	}
	return nil
}

func (t *table) isOutside(name string) bool {
	s := t.find(name)
	return s != nil && s.kind == outsideLink
}

// isOwn reports whether the mirror has put a file at its path. o may be nil.
func (c *comparison) isOwn(o *storage.Object) bool {
	return o != nil && o.Generation != nil && !o.Kept && o.Lineage == c.id
}

func (c *comparison) isLater(o *storage.Object) bool {
	return o.Generation.Compare(c.task.File.Key.Generation()) > 0
}

// noteFile takes a file at a path where the manifest lists none, and reports whether it is the mirror's.
func (c *comparison) noteFile(path string, o *storage.Object, blocks bool) (own bool) {
	switch {
	case !c.isOwn(o):
		return false
	case c.isLater(o):
		c.overtaken = c.overtaken || blocks
		return true
	}
	content := manifest.Content{Size: o.Size}
	if o.CRC != nil {
		content.CRC = *o.CRC
	}
	if c.deletions = append(c.deletions, content); manifest.Nanos(o.Generation.Created) > c.baseline.Created {
		c.recent++
	}
	if len(c.extras) < maxRemovals {
		c.extras = append(c.extras, path)
	}
	if blocks {
		if c.blocked++; len(c.blockers) < maxRemovals {
			c.blockers = append(c.blockers, path)
		}
	}
	return true
}
