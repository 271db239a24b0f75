package scan

import (
	"io/fs"
	"os"
	"syscall"
)

// HasModes says whether permission bits tell who may use a file. Go makes them up from the read-only attribute.
const HasModes = false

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

// IsMountPoint returns false, since a drive that is disconnected leaves no empty directory behind.
func IsMountPoint(string) bool { return false }
