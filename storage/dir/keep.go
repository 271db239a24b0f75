package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"time"

	"chunkline/storage"
)

// Keep links or copies the file to a draft, and renames that. The draft is checked to be the file
// that was found, so however late the rename comes, it gives the name to no other.
func (d *target) Keep(ctx context.Context, lease storage.Lease, name string, found *storage.Object, place storage.Place) (string, error) {
	if err := checkName(storage.OpKeep, name); err != nil {
		return "", err
	}
	root, err := d.enter()
	if err != nil {
		return "", err
	}
	defer root.Close()
	source, err := d.examine(ctx, root, name)
	if err != nil {
		return "", err
	} else if source == nil {
		return "", storage.ErrReplaced
	}
	defer source.close()
	if found.ETag != source.ETag {
		return "", storage.ErrReplaced
	}
	for kept := range storage.KeptNames(name, found, place) {
		k := keeping{dir: d.Directory, root: root, source: source, path: name, name: kept}
		k.draft = draftFile(storage.DraftName{Key: storage.PathKey(kept), Lease: lease})
		switch err := k.run(ctx); {
		case err == nil:
			return kept, nil
		case errors.As(err, new(*storage.Error)):
			return "", err
		case !errors.Is(err, errTaken):
			return "", ofPath(storage.OpKeep, err)
		}
	}
	return "", storage.ErrNamesTaken
}

var errTaken = errors.New("another file has the name")

// keeping is the attempt to keep the file at path under one name.
type keeping struct {
	dir               *Directory
	root              *os.Root
	source            *publishedFile
	path, name, draft string
}

func (k *keeping) run(ctx context.Context) error {
	_, err := k.root.Lstat(k.name)
	if err == nil {
		err = k.checkKept(ctx)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = k.create(ctx)
	}
	if err != nil {
		return err
	}
	// An earlier attempt may have died before this sync.
	return syncFolder(k.root, path.Dir(k.name))
}

// checkKept fails with errTaken unless the name has the source's bytes.
func (k *keeping) checkKept(ctx context.Context) error {
	kept, err := k.dir.examine(ctx, k.root, k.name)
	if storage.KindOf(err) == storage.Refused || kept == nil && err == nil {
		return errTaken
	} else if err != nil {
		return err
	}
	defer kept.close()
	if same, err := k.sameContent(ctx, kept); err != nil {
		return err
	} else if !same {
		return errTaken
	}
	if _, ok := storage.ParseVersion(k.name); !ok {
		return nil
	}
	// The file is only being replaced now, so its time among the versions begins anew.
	return unlessDeclined(k.root.Chtimes(path.Dir(k.name), time.Time{}, time.Now()))
}

func (k *keeping) sameContent(ctx context.Context, kept *publishedFile) (bool, error) {
	switch source := k.source; {
	case os.SameFile(source.info, kept.info):
		return true, nil
	case source.Size != kept.Size || source.info.Mode().Type() != kept.info.Mode().Type():
		return false, nil
	case source.AsSent():
		return kept.AsSent() && kept.Kept && kept.record.CRC == source.record.CRC, nil
	case source.file == nil:
		want, sourceErr := k.root.Readlink(k.path)
		got, keptErr := k.root.Readlink(k.name)
		return sourceErr == nil && keptErr == nil && got == want, nil
	}
	want, sourceErr := k.source.checksum(ctx)
	got, keptErr := kept.checksum(ctx)
	return got == want, errors.Join(sourceErr, keptErr)
}

func (k *keeping) create(ctx context.Context) error {
	// The copy that an earlier lease left may take the room that this one needs.
	earlier, err := listFolder(k.root, draftFolder, keyPrefix(k.name))
	for _, draft := range earlier {
		err = errors.Join(err, unlessAbsent(k.root.Remove(draft)))
	}
	if err = errors.Join(err, makePrivate(k.root, k.draft)); err != nil {
		return unavailable(storage.OpKeep, err)
	}
	defer k.root.Remove(k.draft) //nolint:errcheck // it is gone, or is left for the sweep
	// A link is refused by many SMB mounts, and by Linux for a file that only another user may write.
	if err = k.root.Link(k.path, k.draft); err == nil {
		err = k.sealLink()
	} else if errors.Is(err, fs.ErrNotExist) {
		err = storage.ErrReplaced
	} else if !storage.Full(err) {
		err = k.copy(ctx)
	}
	if err != nil {
		return err
	}
	if err := k.dir.makeParents(k.root, k.file()); err != nil {
		return err
	}
	err = k.dir.place(ctx, k.root, k.draft, k.name, func(fs.FileInfo) error { return errNotExpected })
	if errors.Is(err, errNotExpected) { // another worker has been faster
		return k.checkKept(ctx)
	}
	return err
}

func (k *keeping) file() storage.File {
	f := storage.File{KeptAs: k.name, Mode: new(k.source.info.Mode().Perm())}
	f.Path = k.path
	return f
}

// sealLink checks that the link is to the file that was found, and makes it durable.
func (k *keeping) sealLink() error {
	info, err := k.root.Lstat(k.draft)
	if err != nil {
		return err
	}
	if !os.SameFile(info, k.source.info) {
		// Some mounts give each name of a file its own inode number. Only chunkline could
		// put a file at the path a second time, and it never returns to an older one.
		if err := k.checkUnchanged(); err != nil {
			return err
		}
	}
	if k.source.file == nil {
		return nil
	}
	if !k.source.AsSent() { // someone else's bytes may not be on disk yet
		if err := k.source.file.Sync(); err != nil && !declined(err) {
			return err
		}
	}
	if a, err := readAttribute(k.source.file, k.path); a != nil || k.source.record == nil {
		return err
	}
	return k.writeSidecar(*k.source.record, info)
}

func (k *keeping) checkUnchanged() error {
	info, err := k.root.Lstat(k.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && etagOf(info) != k.source.ETag {
		return storage.ErrReplaced
	}
	return err
}

func (k *keeping) writeSidecar(a generationAttribute, info fs.FileInfo) error {
	a.Modified = info.ModTime().UnixNano()
	_, err := (&sidecar{a, k.name, k.draft, inode(info), info.Size()}).write(k.root)
	return err
}

// copy fills the draft from the file that is open, whatever the path holds by now.
func (k *keeping) copy(ctx context.Context) error {
	if k.source.info.Mode().Type() == fs.ModeSymlink {
		to, err := k.root.Readlink(k.path)
		if err == nil {
			err = k.checkUnchanged()
		}
		if err != nil {
			return err
		}
		return k.root.Symlink(to, k.draft)
	} else if k.source.file == nil {
		return fmt.Errorf("%q, which is no regular file and cannot be linked, %w", k.path, errInTheWay)
	}
	file, err := k.dir.createHidden(k.draft, k.file())
	if err != nil {
		return err
	}
	defer file.Close()
	// A copy that will not fit must not fill the disk for other files on each attempt.
	if err := reserve(k.root, file, storage.Write{Size: k.source.Size, Holes: max(0, k.source.Size-allocated(k.source.info))}); err != nil {
		return err
	}
	to := &sparseWriter{file: file, turn: new(sync.Mutex)}
	if _, err := storage.Copy(ctx, to, io.NewSectionReader(k.source.file, 0, k.source.Size)); err != nil {
		return err
	}
	if err := errors.Join(to.finish(), k.sealCopy(file)); err != nil {
		return err
	}
	return k.checkUnchanged() // someone may have been writing to it
}

// sealCopy gives a copy the source's time, generation and mode, and makes it durable.
func (k *keeping) sealCopy(file *os.File) error {
	if err := errors.Join(file.Sync(), unlessDeclined(k.root.Chtimes(k.draft, time.Time{}, k.source.Modified))); err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && k.source.record != nil {
		a := *k.source.record
		if k.source.AsSent() {
			a.Modified = info.ModTime().UnixNano()
		}
		if err = a.write(file); declined(err) {
			if err = nil; k.source.AsSent() {
				err = k.writeSidecar(a, info)
			}
		}
	}
	return errors.Join(err, unlessDeclined(file.Chmod(*k.file().Mode|0o400)), file.Sync())
}
