// Package tree is the sender's view of the local file system. It finds files (walk.go), tells their versions apart
// (file.go, to be read first), reads one version consistently (reader.go), and moves or deletes a published file
// without losing a newer version (dispose.go).
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"chunkline/source/chunk"
)

// ErrChanged means that a file is no longer the version that was seen.
var ErrChanged = errors.New("changed while it was being sent")

// ErrSymlink means that a name in a directory is a symbolic link, which is not followed.
var ErrSymlink = errors.New("is a symbolic link")

// Version identifies a version of a file by its metadata from stat. It leaves out the device, whose number may
// differ after a reboot. The journal stores it under the name "stamp".
type Version struct {
	Size     int64       `json:"size"`
	Seconds  int64       `json:"mtime"`
	Nanos    int64       `json:"mtime_ns"`
	Changed  int64       `json:"ctime_ns"` // shows a rewrite whose modification time was put back
	Inode    uint64      `json:"inode"`
	PermBits fs.FileMode `json:"mode"`
}

// ModTime returns the file's modification time.
func (s Version) ModTime() time.Time { return time.Unix(s.Seconds, s.Nanos) }

// EqualExceptCtime reports whether at most the change times differ. A new hard link or a rename moves that time
// just as a rewrite does, so only the content can then tell whether the two are one version.
func (s Version) EqualExceptCtime(other Version) bool {
	other.Changed = s.Changed
	return s == other
}

// grownFrom reports whether the version may be an earlier one with bytes appended.
func (s Version) grownFrom(earlier Version) bool {
	return s.Size > earlier.Size && s.Inode == earlier.Inode && s.PermBits == earlier.PermBits
}

func versionOf(info fs.FileInfo) Version {
	s := Version{
		Size:     info.Size(),
		Seconds:  info.ModTime().Unix(),
		Nanos:    int64(info.ModTime().Nanosecond()),
		PermBits: info.Mode().Perm(),
	}
	s.Changed, s.Inode = identity(info)
	return s
}

// File is one version of a local file.
type File struct {
	Root    string // the directory it was found below; empty if it was named directly
	Name    string // below Root and /-separated, or as it was named
	Path    string // under which it is sent
	Version Version
	Date    Date // zero unless Path has one
	// DateChecked means that this version's content is known to belong under Date.
	DateChecked bool
	// Unsettled means that the file was not at rest. It may then grow while it is read, and its first
	// Version.Size bytes are sent.
	Unsettled bool
	// Closed means that this version was known to have no writer when it was chosen for sending.
	Closed bool
	// Marker means that the file is sent after the rest of its directory, of whose generations the newest was
	// created at Follows. Both are set once those have their receipts.
	Marker  bool
	Follows time.Time
}

// Named describes a file that the user named, to be sent under its base name.
func Named(name, prefix string, info fs.FileInfo) (File, error) {
	f := File{Name: name, Path: path.Join(prefix, filepath.Base(name)), Version: versionOf(info)}
	return f, f.check(info)
}

// Local returns the file's name in the file system.
func (f File) Local() string { return filepath.Join(f.Root, f.Name) }

// DirModes returns the permissions of the directories in Name, the outermost first. A file that was named directly
// has none. A directory that cannot be examined counts as private.
func (f File) DirModes() (modes []fs.FileMode) {
	for i := range len(f.Name) {
		if f.Root == "" || f.Name[i] != '/' {
			continue
		}
		mode := fs.FileMode(0o700)
		if info, err := os.Lstat(filepath.Join(f.Root, f.Name[:i])); err == nil && info.IsDir() {
			mode = info.Mode().Perm()
		}
		modes = append(modes, mode)
	}
	return modes
}

// Latest returns the version that the name holds now, or f if that cannot be sent.
func (f File) Latest() File {
	if info, err := f.stat(); err == nil && f.check(info) == nil && versionOf(info) != f.Version {
		f.Version, f.DateChecked = versionOf(info), false
	}
	return f
}

// stat follows a link only if the user named it.
func (f File) stat() (fs.FileInfo, error) {
	if f.Root == "" {
		return os.Stat(f.Local())
	}
	return os.Lstat(f.Local())
}

func (f File) check(info fs.FileInfo) error {
	switch mode := info.Mode(); {
	case mode&fs.ModeSymlink != 0:
		return ErrSymlink
	case mode&fs.ModeNamedPipe != 0:
		return errors.New("is a FIFO")
	case mode&fs.ModeSocket != 0:
		return errors.New("is a socket")
	case !mode.IsRegular():
		return errors.New("is not a regular file")
	case info.Size() > chunk.MaxFileSize:
		return fmt.Errorf("has %d bytes; the limit is 5 TiB", info.Size())
	}
	if err := chunk.CheckRecordPath(f.Path); err != nil {
		return fmt.Errorf("its path %w", err)
	}
	return nil
}

// IsNotExist reports whether err means that a name holds nothing, which is also so
// when a file has taken the place of a directory above it.
func IsNotExist(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Cause strips the file's name from err, for reports that give it already.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
