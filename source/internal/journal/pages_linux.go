package journal

import (
	"os"
	"syscall"

	"go.etcd.io/bbolt"
)

// releasePages drops the pages that have been read from the process's resident memory. They stay in the page
// cache. The open transaction keeps bbolt from remapping the file meanwhile.
func releasePages(tx *bbolt.Tx) {
	// A file that was cut short is mapped for less than the transaction says.
	if info, err := os.Stat(tx.DB().Path()); err == nil && info.Size() >= tx.Size() {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
	}
}
