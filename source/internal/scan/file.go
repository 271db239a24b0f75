// Package scan is the sender's view of the local file system, in which each name is present, absent or unknown.
// directory.go observes a watched directory, with the help of notify.go, and selection.go the names given to `send`.
// Both find files with walk.go. reader.go reads one version consistently, and dispose.go moves or deletes a
// published file without losing a newer version. logs.go holds files open, so that a rotated log can be read to its
// end, and search.go finds the rotated files that it has missed.
package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

// ErrSymlink means that a name in a directory is a symbolic link, which is not followed.
var ErrSymlink = errors.New("is a symbolic link")

// grownFrom reports whether a version may be an earlier one with bytes appended.
func grownFrom(s, earlier model.Version) bool {
	return s.Size > earlier.Size && s.Inode == earlier.Inode && s.PermBits == earlier.PermBits
}

func versionOf(info fs.FileInfo) model.Version {
	s := model.Version{
		Size:     info.Size(),
		Seconds:  info.ModTime().Unix(),
		Nanos:    int64(info.ModTime().Nanosecond()),
		PermBits: info.Mode().Perm(),
	}
	s.Changed, s.Inode = identity(info)
	return s
}

// Named describes a file that the user named, to be sent under its base name.
func Named(name, prefix string, info fs.FileInfo) (model.File, error) {
	f := model.File{Name: name, Path: path.Join(prefix, filepath.Base(name)), Version: versionAt(name, info)}
	return f, check(f, info)
}

// Latest returns the version that the name holds now, or f if that cannot be sent.
func Latest(f model.File) model.File {
	if info, err := stat(f); err == nil && check(f, info) == nil {
		if version := versionAt(f.Readable(), info); version != f.Version {
			f.Version, f.DateChecked, f.Extends = version, false, ""
		}
	}
	return f
}

// stat follows a link only if the user named it, or if it is a descriptor's.
func stat(f model.File) (fs.FileInfo, error) {
	if f.Root == "" || f.Via != "" {
		return os.Stat(f.Readable())
	}
	return os.Lstat(f.Local())
}

func check(f model.File, info fs.FileInfo) error {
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

// Cause strips the file's name from err, for reports that give it already.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
