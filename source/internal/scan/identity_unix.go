//go:build unix

package scan

import (
	"io/fs"
	"os"
	"syscall"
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

// IsMountPoint reports whether a directory is on another file system than its parent.
func IsMountPoint(dir string) bool {
	var own, parent syscall.Stat_t
	return syscall.Stat(dir, &own) == nil && syscall.Stat(dir+"/..", &parent) == nil && own.Dev != parent.Dev
}
