package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"chunkline/storage"
)

const opVersions = "list the versions"

// Versions takes the time of a version's own folder for when it was kept. The file has the time that it always had.
func (d *Directory) Versions(ctx context.Context, name string) (versions []storage.Version, err error) {
	err = d.within(opVersions, func(root *os.Root) error {
		err := fs.WalkDir(root.FS(), storage.VersionsOf(name), func(kept string, _ fs.DirEntry, err error) error {
			v, ok := storage.ParseVersion(kept)
			if err != nil || !ok {
				return errors.Join(unlessAbsent(err), ctx.Err())
			}
			folder, err := root.Lstat(path.Dir(kept))
			if err != nil {
				return unlessAbsent(err)
			}
			v.Kept = folder.ModTime()
			versions, err = appendVersion(versions, root, v)
			return err
		})
		if errors.Is(err, fs.ErrPermission) {
			return ofPath(opVersions, fmt.Errorf("%w; only the pipeline's user can read %s", err, storage.VersionsFolder))
		}
		return err
	})
	return versions, err
}

// appendVersion adds v with its size, unless it has been removed since it was listed.
func appendVersion(versions []storage.Version, root *os.Root, v storage.Version) ([]storage.Version, error) {
	info, err := root.Lstat(v.Name)
	if err != nil || info.IsDir() {
		return versions, unlessAbsent(err)
	}
	v.Size = info.Size()
	return append(versions, v), nil
}

// Discard also removes the folders that it leaves empty.
func (d *target) Discard(_ context.Context, name string) error {
	if _, ok := storage.ParseVersion(name); !ok {
		return storage.ErrNoVersion
	}
	return d.within(storage.OpDiscard, func(root *os.Root) error {
		_, err := inspect(root, name)
		if err == nil {
			err = root.Remove(name)
		}
		if unlessAbsent(err) != nil {
			return ofPath(storage.OpDiscard, err)
		}
		sidecars, _ := sidecarsOf(root, name) // else they are pruned later
		for _, leftover := range append(sidecars, path.Dir(name), path.Dir(path.Dir(name))) {
			_ = root.Remove(leftover) // a folder that is not empty stays
		}
		return nil
	})
}

// Earlier implements storage.Archive.
func (d *Directory) Earlier(ctx context.Context, name string) ([]storage.Version, error) {
	if err := checkName(opVersions, name); err != nil {
		return nil, err
	}
	versions, err := d.Versions(ctx, name)
	if err != nil {
		return nil, err
	}
	err = d.within(opVersions, func(root *os.Root) error {
		siblings, err := listFolder(root, path.Dir(name), path.Base(storage.BesidePrefix(name)))
		if errors.Is(err, syscall.ENOTDIR) {
			return nil
		}
		for _, sibling := range siblings {
			if v, ok := storage.ParseBeside(name, path.Clean(sibling)); ok && err == nil {
				versions, err = appendVersion(versions, root, v)
			}
		}
		return err
	})
	return versions, err
}

// OpenVersion implements storage.Archive.
func (d *Directory) OpenVersion(ctx context.Context, v storage.Version) (*storage.Object, io.ReadCloser, error) {
	root, err := d.enter()
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	switch found, err := d.examine(ctx, root, v.Name); {
	case err != nil:
		return nil, nil, err
	case found == nil:
		return nil, nil, &storage.Error{Op: opOpen, Kind: storage.Missing, Err: fs.ErrNotExist}
	case found.file == nil:
		return nil, nil, &storage.Error{Op: opOpen, Kind: storage.Refused, Err: fmt.Errorf("%q: %w", v.Name, errIrregular)}
	default:
		return found.Object, found.file, nil
	}
}
