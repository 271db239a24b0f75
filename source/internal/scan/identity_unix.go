//go:build unix

package scan

import (
	"io/fs"
	"os"
	"syscall"

	"chunkline/source/internal/model"
)

// HasModes says whether permission bits tell who may use a file.
const HasModes = true

// openFlags keeps Open from hanging on a FIFO that took a file's place.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

func identity(info fs.FileInfo) (changed int64, inode uint64) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return 0, 0
	}
	return changeTime(stat), stat.Ino
}

// versionAt returns the version of the file that a stat has just found at a name.
func versionAt(_ string, info fs.FileInfo) model.Version { return versionOf(info) }

// versionOfOpen returns the version that a stat of an open file has just found.
func versionOfOpen(_ *os.File, info fs.FileInfo) model.Version { return versionOf(info) }

func openToRead(name string) (*os.File, error) { return os.OpenFile(name, openFlags, 0) }

// Only on Windows can a program keep others from reading, renaming or deleting a file that it has open.
func isLockedOut(error) bool { return false }
func isPinned(string) bool   { return false }

// IsSystemName returns false, since the names that the system hides begin with a dot.
func IsSystemName(string) bool { return false }

// IsMountPoint reports whether a directory is on another file system than its parent.
func IsMountPoint(dir string) bool {
	var own, parent syscall.Stat_t
	return syscall.Stat(dir, &own) == nil && syscall.Stat(dir+"/..", &parent) == nil && own.Dev != parent.Dev
}
