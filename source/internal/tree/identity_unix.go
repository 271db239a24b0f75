//go:build unix

package tree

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
