package tree

import (
	"io/fs"
	"os"
	"syscall"
)

const openFlags = os.O_RDONLY

// identity makes do with the creation time: Windows gives the change time and
// the file's index only for an open handle.
func identity(info fs.FileInfo) (changed int64, inode uint64) {
	data, ok := info.Sys().(*syscall.Win32FileAttributeData)
	if !ok {
		return 0, 0
	}
	return data.CreationTime.Nanoseconds(), 0
}
