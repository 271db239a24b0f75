package storage

import (
	"errors"
	"os"
	"syscall"
)

// minReserve is the size below which writing finds out as soon.
const minReserve = 1 << 20

// reserve claims a file's space, so that one which will not fit fails before it
// is read from staging, and does not keep the disk full for others meanwhile.
func reserve(file *os.File, size int64) error {
	if size < minReserve {
		return nil
	}
	// An allocation that fails may first take all the space that there is.
	var disk syscall.Statfs_t
	if syscall.Fstatfs(int(file.Fd()), &disk) == nil && disk.Blocks > 0 && float64(disk.Bavail)*float64(disk.Bsize) < float64(size) {
		return syscall.ENOSPC
	}
	if err := syscall.Fallocate(int(file.Fd()), 0, 0, size); Full(err) || errors.Is(err, syscall.EFBIG) {
		return err
	}
	return nil // not every file system can
}
