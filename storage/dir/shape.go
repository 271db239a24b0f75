package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// A link can have no attribute, so a mirror's directories and links are known by claims: empty files that are named
// claimFolder/MIRROR/KE/KEY, where KEY is the storage.PathKey of their path. These names are a stored format.
const claimFolder = ownFolder + "/claims"

const (
	opShape = "change the mirror"
	// maxUnsynced bounds the folders that a shape remembers.
	maxUnsynced = 4096
)

// Shape implements storage.Shaper.
func (d *target) Shape(_ context.Context, lease storage.Lease, manifest string) (storage.Shape, error) {
	g, err := d.openGate(opShape, lease, manifest)
	if err != nil {
		return nil, err
	}
	prefix, _ := chunk.MirrorOf(manifest)
	return &shape{gate: g, dir: d.Directory, claims: claimFolder + "/" + chunk.MirrorID(prefix), unsynced: map[string]bool{}}, nil
}

type shape struct {
	gate
	dir      *Directory
	claims   string
	unsynced map[string]bool // folders whose names have changed
}

func (s *shape) claimOf(name string) string {
	key := storage.PathKey(name)
	return s.claims + "/" + key[:2] + "/" + key
}

// change runs a step at a path, unless the shape has been revoked.
func (s *shape) change(name string, step func() error) error {
	if err := checkName(opShape, name); err != nil {
		return err
	}
	if _, err := s.root.Lstat(s.name); err != nil {
		return unavailable(opShape, err)
	}
	err := step()
	if err == nil && len(s.unsynced) >= maxUnsynced {
		return s.Sync()
	} else if err != nil {
		return ofPath(opShape, err)
	}
	return nil
}

func (s *shape) Owns(name string) (bool, error) {
	_, err := s.root.Lstat(s.claimOf(name))
	if unlessAbsent(err) != nil {
		return false, unavailable(opShape, err)
	}
	return err == nil, nil
}

func (s *shape) Claim(name string) error {
	return s.change(name, func() error { return s.claim(name) })
}

func (s *shape) claim(name string) error {
	claim := s.claimOf(name)
	if _, err := s.root.Lstat(claim); err == nil {
		return nil
	}
	if err := makePrivate(s.root, claim); err != nil {
		return err
	}
	s.unsynced[path.Dir(claim)] = true
	return s.root.WriteFile(claim, nil, 0o600)
}

func (s *shape) Make(e storage.Entry) error {
	return s.change(e.Path, func() error {
		if err := s.dir.makeParents(s.root, storage.File{Generation: chunk.Generation{Path: e.Path}}); err != nil {
			return err
		}
		info, err := s.root.Lstat(e.Path)
		switch {
		case unlessAbsent(err) != nil:
			return err
		case err == nil && info.IsDir() && !e.Mode.IsDir():
			return fmt.Errorf("the directory %q %w", e.Path, errInTheWay)
		case err == nil && !info.IsDir() && e.Mode.IsDir():
			return fmt.Errorf("the file or link %q %w", e.Path, errInTheWay)
		case err == nil:
			if err := s.dir.checkFolderName(s.root, e.Path); err != nil { // which serves for a link too
				return err
			}
		}
		if err := s.claim(e.Path); err != nil || info != nil && info.IsDir() {
			return err
		}
		return s.create(e)
	})
}

func (s *shape) create(e storage.Entry) error {
	if to, err := s.root.Readlink(e.Path); err == nil && to == e.Target {
		return nil
	}
	if err := openUp(s.root, path.Dir(e.Path)); err != nil {
		return err
	}
	if e.Mode.IsDir() {
		return makeFolder(s.root, e.Path, new(e.Mode.Perm()))
	}
	if err := errors.Join(unlessAbsent(s.root.Remove(s.slot())), s.root.Symlink(e.Target, s.slot())); err != nil {
		return err
	}
	s.unsynced[path.Dir(e.Path)] = true
	return s.root.Rename(s.slot(), e.Path)
}

func (s *shape) Remove(name string) (removed bool, err error) {
	err = s.change(name, func() error {
		info, err := lstatInside(s.root, name)
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errInTheWay):
			err = nil
		case err != nil:
		case !info.IsDir():
			err = s.take(name)
		default:
			if err = openUp(s.root, path.Dir(name)); err == nil {
				err = removeFolder(s.root, name)
			}
			if errors.Is(err, fs.ErrExist) { // it is not empty
				return nil
			}
		}
		if removed = err == nil; !removed {
			return err
		}
		s.unsynced[path.Dir(name)] = true
		return unlessAbsent(s.root.Remove(s.claimOf(name)))
	})
	return removed, err
}

func (s *shape) Adjust(e storage.Entry, keepMode bool) error {
	return s.change(e.Path, func() error {
		info, err := lstatInside(s.root, e.Path)
		if err != nil || info.Mode().Type() != e.Mode.Type() {
			return unlessAbsent(err) // the next comparison finds it
		}
		// The owner must be able to read a file's attribute, and to list a folder. A folder keeps the bits that it has inherited.
		mode := e.Mode.Perm()&aclLimit(s.root, e.Path) | 0o400
		if info.IsDir() {
			mode |= info.Mode()&^fs.ModePerm | 0o100
		}
		isLink := e.Mode.Type() == fs.ModeSymlink
		if !keepMode && !isLink && hasModes && mode != info.Mode() {
			err = unlessDeclined(s.root.Chmod(e.Path, mode))
		}
		switch {
		case err != nil || info.ModTime().Equal(e.ModTime):
			return err
		case isLink:
			return unlessDeclined(setLinkTime(s.root, e.Path, e.ModTime))
		}
		return unlessDeclined(s.root.Chtimes(e.Path, time.Time{}, e.ModTime))
	})
}

func (s *shape) Sync() error {
	for _, folder := range slices.Sorted(maps.Keys(s.unsynced)) {
		if err := syncFolder(s.root, folder); unlessVanished(err) != nil && !errors.Is(err, errInTheWay) {
			if info, statErr := lstatInside(s.root, folder); statErr == nil && info.IsDir() { // and has not become a link
				return unavailable(opShape, err)
			}
		}
		delete(s.unsynced, folder)
	}
	return nil
}
