package journal

import (
	"os"
	"syscall"

	"go.etcd.io/bbolt"
)

// shed unmaps the pages that have been read, which would otherwise count as the
// process's own. They stay in the system's cache. The transaction keeps the
// mapping in place meanwhile.
func shed(tx *bbolt.Tx) {
	// A file that was cut short is mapped for less than the transaction says.
	if info, err := os.Stat(tx.DB().Path()); err == nil && info.Size() >= tx.Size() {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
	}
}
