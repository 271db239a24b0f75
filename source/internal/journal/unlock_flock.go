//go:build unix && !aix && !solaris

package journal

import (
	"os"
	"syscall"
)

// unlock drops bbolt's lock, which would otherwise last as long as the mapping.
func unlock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }
