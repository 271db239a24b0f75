package dir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// An os.Root resolves every name from its top. A walk therefore opens each folder from the one
// above it, or its cost would grow with the square of a path's depth.

// level is a folder on a walk's way.
type level struct {
	parent     *os.Root
	base, name string      // in the parent, and below the directory
	info       fs.FileInfo // nil if it is absent
}

// walk goes down through folders, and checks that each is a directory. os.Root keeps links from leading
// outside. One that stays inside is refused too: it would give a file two paths, and with that two leases.
type walk struct {
	// create, if set, is called for a folder that is absent. check, if set, is then called for each.
	create, check func(level) error
}

// down goes from the open folder top, whose name is from, to the folder named to. It returns the innermost
// folder that it has reached, which the caller closes. If that is not the one wanted, the error says why.
func (w walk) down(top *os.Root, from, to string) (inner *os.Root, reached string, err error) {
	inner, reached = top, from
	rest := strings.TrimPrefix(to, from+"/")
	for rest != "" && from != to {
		l := level{parent: inner}
		l.base, rest, _ = strings.Cut(rest, "/")
		l.name = strings.TrimSuffix(to[:len(to)-len(rest)], "/")
		var next *os.Root
		if next, err = w.open(l); err != nil {
			if failure, ok := errors.AsType[*fs.PathError](err); ok && strings.TrimSuffix(failure.Path, "/.") == l.base {
				failure.Path = l.name
			}
			break
		}
		if inner != top {
			inner.Close()
		}
		inner, reached = next, l.name
	}
	if inner != top {
		return inner, reached, err
	}
	inner, again := top.OpenRoot(".")
	if again != nil {
		return nil, from, again
	}
	return inner, from, err
}

func (w walk) open(l level) (_ *os.Root, err error) {
	l.info, err = l.parent.Lstat(l.base)
	if errors.Is(err, fs.ErrNotExist) && w.create != nil {
		if err = w.create(l); err == nil {
			l.info, err = l.parent.Lstat(l.base)
		}
	}
	switch {
	case err != nil:
	case l.info.Mode()&fs.ModeSymlink != 0:
		err = fmt.Errorf("the link %q %w", l.name, errInTheWay)
	case !l.info.IsDir():
		err = fmt.Errorf("the file %q %w", l.name, errInTheWay)
	case w.check != nil:
		err = w.check(l)
	}
	if err != nil {
		return nil, err
	}
	return l.parent.OpenRoot(l.base + "/.") // which does not wait if a FIFO has just taken the name
}

// above walks through the folders above name, and returns the name of the innermost that it has reached.
func (w walk) above(root *os.Root, name string) (reached string, err error) {
	inner, reached, err := w.down(root, ".", path.Dir(name))
	if inner != nil {
		inner.Close()
	}
	return reached, err
}

// lstatInside is Lstat through no link.
func lstatInside(root *os.Root, name string) (fs.FileInfo, error) {
	if _, err := (walk{}).above(root, name); err != nil {
		return nil, err
	}
	return root.Lstat(name)
}

// nearestFolder returns the innermost folder above name that exists.
func nearestFolder(root *os.Root, name string) string {
	reached, _ := walk{}.above(root, name)
	return reached
}

// makeParents creates the folders above a file, with the modes that its sender gave, and makes them durable.
func (d *Directory) makeParents(root *os.Root, f storage.File) error {
	if isOwn(f.Name()) {
		return makePrivate(root, f.Name())
	}
	_, err := walk{
		create: func(l level) error { return makeFolder(l.parent, l.base, folderMode(f, l.name)) },
		check: func(l level) error {
			if chunk.IsMirrorID(f.Lineage) && l.name == parentOf(f.Path) {
				if err := openUp(l.parent, l.base); err != nil {
					return err
				}
			}
			return d.checkLevel(root, l)
		},
	}.above(root, f.Name())
	return err
}

// checkLevel is checkFolderName for a walk.
func (d *Directory) checkLevel(root *os.Root, l level) error {
	if d.checkFolderName(l.parent, l.base) == nil {
		return nil
	}
	return d.checkFolderName(root, l.name) // whose error has the whole names
}

// isOwn reports whether a name lies in chunkline's own folder.
func isOwn(name string) bool { return strings.HasPrefix(name, ownFolder+"/") }
