package dir

import (
	"os"

	"golang.org/x/sys/unix"
)

// dropFromCache lets the kernel reuse the pages of a range that is synced. A large file
// would otherwise push everything else out of the page cache.
func dropFromCache(file *os.File, offset, size int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, size, unix.FADV_DONTNEED) // it is only advice
}
