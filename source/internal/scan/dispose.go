package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"chunkline/source/internal/model"
)

// asidePrefix begins the temporary names that Dispose gives to files. A watcher skips them.
const asidePrefix = ".chunkline-"

// ErrWriter means that a file was left in place because it is open for writing.
var ErrWriter = errors.New("is open for writing")

// IsReserved reports whether a watcher keeps a name for its own use.
func IsReserved(base string) bool { return strings.HasPrefix(base, asidePrefix) }

// Disposal moves or deletes a file, which Dispose has renamed to the temporary name aside.
type Disposal func(f model.File, aside string) error

// Delete is the Disposal that removes a file.
func Delete(_ model.File, aside string) error { return os.Remove(aside) }

// MoveTo returns the Disposal that puts a file under its relative name in dir, or beside what has that name.
func MoveTo(dir string) Disposal {
	return func(f model.File, aside string) error {
		if sameFile(os.Stat, dir, f.Root) {
			return fmt.Errorf("%s has become the watched directory", dir)
		}
		if err := makeDirs(f, dir); err != nil {
			return err
		}
		return place(aside, filepath.Join(dir, f.Name), f.Version.ModTime())
	}
}

// makeDirs creates the directories of f's name below root, no more open to other users than those that hold f.
func makeDirs(f model.File, root string) error {
	if err := os.MkdirAll(root, 0o777); err != nil {
		return err
	}
	names := strings.Split(path.Dir(f.Name), "/")
	for i, mode := range DirModes(f) {
		root = filepath.Join(root, names[i])
		if err := os.MkdirAll(root, mode|0o700); err != nil {
			return err
		}
	}
	return nil
}

func asideName(f model.File, id string) string {
	return filepath.Join(filepath.Dir(f.Local()), asidePrefix+id)
}

// IsAside reports whether a call of Dispose with this id was cut short by a crash.
func IsAside(f model.File, id string) bool {
	_, err := os.Lstat(asideName(f, id))
	return err == nil
}

// IsPinned reports whether a program has the file open in a way that keeps Dispose from renaming it.
func IsPinned(f model.File) bool { return isPinned(f.Local()) }

// Dispose moves or deletes this version of the file, and no other. It fails with ErrChanged if the name holds
// another version or none, with ErrWriter if the file is open for writing, and with ErrPinned. No system call removes a
// name conditionally, so the file is first renamed to a hidden name made of id, where nothing can replace it, and is
// checked there. Where the system does not show writers, the caller must know that there are none.
//
// A file that fails the check is put back. Since that alters its change time, Dispose returns the Version that the
// file has afterwards.
func Dispose(f model.File, id string, take Disposal) (model.Version, error) {
	info, err := os.Lstat(f.Local())
	if err == nil && versionAt(f.Local(), info) != f.Version {
		err = model.ErrChanged
	}
	if err == nil {
		err = os.Rename(f.Local(), asideName(f, id))
	}
	if model.IsNotExist(err) {
		err = model.ErrChanged
	} else if isLockedOut(err) {
		err = model.ErrPinned
	}
	if err != nil {
		return f.Version, err
	}
	return FinishDispose(f, id, take)
}

// FinishDispose is the second half of Dispose, for a file that IsAside. If take is nil, it only puts the file
// back.
func FinishDispose(f model.File, id string, take Disposal) (model.Version, error) {
	aside := asideName(f, id)
	var failure error
	if _, same := renamed(f, aside); !same {
		failure = model.ErrChanged
	} else if open, _ := checkWriter(aside); open {
		failure = ErrWriter
	} else if take != nil {
		if failure = take(f, aside); failure == nil {
			return f.Version, nil
		}
	}
	// If another file has taken the name meanwhile, this one goes beside it, and a watcher sends it from there.
	if err := place(aside, f.Local(), f.Version.ModTime()); err != nil {
		return f.Version, fmt.Errorf("put the file back: %w", err)
	}
	if version, same := renamed(f, f.Local()); same {
		return version, failure
	}
	return f.Version, failure
}

// renamed reports whether name holds this version, but for its change time.
func renamed(f model.File, name string) (model.Version, bool) {
	info, err := os.Lstat(name)
	if err != nil {
		return model.Version{}, false
	}
	got := versionAt(name, info)
	return got, got.EqualExceptCtime(f.Version) && info.Mode().IsRegular()
}

// sameFile reports whether two names are one file. stat is os.Stat to follow links, or else os.Lstat.
func sameFile(stat func(string) (fs.FileInfo, error), a, b string) bool {
	first, errA := stat(a)
	second, errB := stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
