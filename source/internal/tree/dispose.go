package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// asidePrefix begins the names that Dispose gives to files. With a dot before it, the name is temporary and a
// watcher skips it. Without one, it is for a file that could not be put back, and a watcher sends it.
const asidePrefix = "chunkline-"

// ErrWriter means that a file was left in place because it is open for writing.
var ErrWriter = errors.New("is open for writing")

// IsReserved reports whether a watcher keeps a name for its own use.
func IsReserved(base string) bool { return strings.HasPrefix(base, "."+asidePrefix) }

// Disposal moves or deletes a file, which Dispose has renamed to the temporary name held.
type Disposal func(f File, held string) error

// Delete is the Disposal that removes a file.
func Delete(_ File, held string) error { return os.Remove(held) }

// MoveTo returns the Disposal that puts a file under its relative name in dir.
func MoveTo(dir string) Disposal {
	return func(f File, held string) error {
		if sameFile(os.Stat, dir, f.Root) {
			return fmt.Errorf("%s has become the watched directory", dir)
		}
		target := filepath.Join(dir, f.Name)
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		// A rename between two links to one file succeeds and does nothing.
		if err := os.Rename(held, target); err != nil || !sameFile(os.Lstat, held, target) {
			return err
		}
		return os.Remove(held)
	}
}

func (f File) beside(base string) string { return filepath.Join(filepath.Dir(f.Local()), base) }

func (f File) held(id string) string { return f.beside("." + asidePrefix + id) }

// Held reports whether a call of Dispose with this id was cut short by a crash.
func (f File) Held(id string) bool {
	_, err := os.Lstat(f.held(id))
	return err == nil
}

// Dispose moves or deletes this version of the file, and no other. It fails with ErrChanged if the name holds
// another version or none, and with ErrWriter if the file is open for writing. No system call removes a name
// conditionally, so the file is first renamed to a hidden name made of id, where nothing can replace it, and is
// checked there.
//
// A file that fails the check is put back. Since that alters its change time, Dispose returns the Version that the
// file has afterwards.
func (f File) Dispose(id string, take Disposal) (Version, error) {
	info, err := os.Lstat(f.Local())
	if err == nil && versionOf(info) != f.Version {
		err = ErrChanged
	}
	if err == nil {
		err = os.Rename(f.Local(), f.held(id))
	}
	if IsNotExist(err) {
		err = ErrChanged
	}
	if err != nil {
		return f.Version, err
	}
	return f.FinishDispose(id, take)
}

// FinishDispose is the second half of Dispose, for a file that is Held. If take is nil, it only puts the file
// back.
func (f File) FinishDispose(id string, take Disposal) (Version, error) {
	held := f.held(id)
	var failure error
	if _, same := f.renamed(held); !same {
		failure = ErrChanged
	} else if openForWriting(held) {
		failure = ErrWriter
	} else if take != nil {
		if failure = take(f, held); failure == nil {
			return f.Version, nil
		}
	}
	// Unlike a rename, a link replaces nothing that has come meanwhile.
	err := os.Link(held, f.Local())
	if err == nil || errors.Is(err, fs.ErrExist) && sameFile(os.Lstat, held, f.Local()) {
		err = os.Remove(held)
	} else {
		err = os.Rename(held, f.beside(asidePrefix+id))
	}
	if err != nil {
		return f.Version, fmt.Errorf("put the file back: %w", err)
	}
	if version, same := f.renamed(f.Local()); same {
		return version, failure
	}
	return f.Version, failure
}

// renamed reports whether name holds this version, but for its change time.
func (f File) renamed(name string) (Version, bool) {
	info, err := os.Lstat(name)
	if err != nil {
		return Version{}, false
	}
	got := versionOf(info)
	return got, got.EqualExceptCtime(f.Version) && info.Mode().IsRegular()
}

// sameFile reports whether two names are one file. stat is os.Stat to follow links, or else os.Lstat.
func sameFile(stat func(string) (fs.FileInfo, error), a, b string) bool {
	first, errA := stat(a)
	second, errB := stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
