package dir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"chunkline/storage"
)

// Walk implements storage.Tree.
func (d *Directory) Walk(ctx context.Context, folder string, visit func(storage.Entry) error) error {
	var failure error // of visit, which is returned as it is
	err := d.within(storage.OpWalk, func(root *os.Root) error {
		w := walker{ctx, func(e storage.Entry) error {
			err := visit(e)
			if err != nil && !errors.Is(err, fs.SkipDir) {
				failure = err
			}
			return err
		}}
		if folder == "" {
			return w.folder(root, "")
		}
		info, err := lstatInside(root, folder)
		if errors.Is(err, errInTheWay) { // nothing of the mirror can be there
			return nil
		} else if err != nil {
			return unlessAbsent(err)
		}
		return w.entry(root, folder, folder, info)
	})
	if failure != nil {
		return failure
	}
	return err
}

type walker struct {
	ctx   context.Context
	visit func(storage.Entry) error
}

// entry visits what is at name in parent, and all that is below it. full is its whole path.
func (w walker) entry(parent *os.Root, name, full string, info fs.FileInfo) (err error) {
	e := storage.Entry{Path: full, Mode: info.Mode(), Size: info.Size(), ModTime: info.ModTime()}
	if e.Changed, _ = changeTime(info); e.Mode.Type() == fs.ModeSymlink {
		if e.Target, err = parent.Readlink(name); err != nil {
			return unlessVanished(err)
		}
	}
	if err = w.visit(e); errors.Is(err, fs.SkipDir) {
		return nil
	} else if err != nil || !info.IsDir() {
		return err
	}
	folder, err := parent.OpenRoot(name)
	if errors.Is(err, fs.ErrPermission) { // it is someone else's, and a file of the mirror in it is found by its path
		return nil
	} else if err != nil {
		return unlessVanished(err)
	}
	defer folder.Close()
	return w.folder(folder, full+"/")
}

func (w walker) folder(folder *os.Root, prefix string) error {
	list, err := folder.Open(".")
	if errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return unlessVanished(err)
	}
	names, err := list.Readdirnames(0)
	if list.Close(); err != nil {
		return unlessVanished(err)
	}
	for _, name := range names {
		if prefix == "" && name == ownFolder {
			continue
		}
		info, err := folder.Lstat(name)
		if err == nil {
			err = w.entry(folder, name, prefix+name, info)
		} else {
			err = unlessVanished(err)
		}
		if err != nil {
			return err
		}
	}
	return w.ctx.Err()
}

// unlessVanished drops the error of an entry that was removed or replaced while it was being listed.
func unlessVanished(err error) error {
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return unlessAbsent(err)
}

// Clock has the file system date a change, since over a network that has a clock of its own.
func (d *target) Clock(context.Context) (now time.Time, err error) {
	err = d.within(opReach, func(root *os.Root) error {
		_ = root.Chtimes(ownFolder, time.Time{}, time.Now()) // if that is refused, the time is only earlier
		info, err := root.Lstat(ownFolder)
		if err == nil {
			now, _ = changeTime(info)
		}
		return err
	})
	return now, err
}

// gate is a draft that is a folder. Each change that it fences is a rename into or out of it, which fails once it has been revoked.
type gate struct {
	root *os.Root
	name string
}

func (d *Directory) openGate(op string, lease storage.Lease, name string) (gate, error) {
	if err := checkName(op, name); err != nil {
		return gate{}, err
	}
	root, err := d.enter()
	if err != nil {
		return gate{}, err
	}
	g := gate{root, draftFile(storage.DraftName{Key: storage.PathKey(name), Lease: lease})}
	if err := makePrivate(root, g.slot()); err != nil {
		root.Close()
		return gate{}, unavailable(op, err)
	}
	return g, nil
}

// slot is the one name in the gate.
func (g gate) slot() string { return g.name + "/entry" }

// take removes a file or a link.
func (g gate) take(name string) error {
	if err := openUp(g.root, path.Dir(name)); err != nil {
		return err
	}
	if err := g.root.Rename(name, g.slot()); err != nil {
		return renameError{err}
	}
	return g.root.Remove(g.slot())
}

func (g gate) Close() {
	_ = g.root.RemoveAll(g.name) // else the next holder does, or the sweep
	g.root.Close()
}

// openUp lets the owner change a folder that a mirror has made read-only. The mirror's next comparison closes it again.
func openUp(root *os.Root, folder string) error {
	info, err := root.Lstat(folder)
	if err != nil || folder == "." || info.Mode()&ownerAccess == ownerAccess {
		return err
	}
	return unlessDeclined(root.Chmod(folder, info.Mode()|ownerAccess))
}

// PrepareRemoval implements storage.Remover.
func (d *target) PrepareRemoval(_ context.Context, lease storage.Lease, name string, found *storage.Object, _ time.Duration) (storage.Removal, error) {
	g, err := d.openGate(storage.OpRemove, lease, name)
	if err != nil {
		return nil, err
	}
	return removal{g, name, found}, nil
}

type removal struct {
	gate
	path  string
	found *storage.Object
}

func (r removal) Commit(context.Context) error {
	info, err := lstatInside(r.root, r.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, errInTheWay), err == nil && (info.IsDir() || etagOf(info) != r.found.ETag):
		return storage.ErrNotFound
	case err != nil:
		return ofPath(storage.OpRemove, err)
	}
	if err = r.take(r.path); errors.As(err, new(renameError)) {
		if _, still := r.root.Lstat(r.path); still == nil {
			return ofPath(storage.OpRemove, err)
		}
	} else if err == nil {
		err = unlessAbsent(syncFolder(r.root, path.Dir(r.path)))
	}
	if err != nil {
		return &storage.Error{Op: storage.OpRemove, Kind: storage.Unknown, Err: err}
	}
	return nil
}
