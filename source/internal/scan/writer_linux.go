package scan

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// hasWriter asks for a read lease, which Linux refuses while any process has the
// file open or mapped for writing. The lease is given back at once, since it makes
// a writer's open wait.
func hasWriter(file *os.File) (bool, error) {
	fd := file.Fd()
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK)
	refused := errors.Is(err, unix.EAGAIN)
	switch {
	case err == nil:
		if _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK); err != nil {
			return false, fmt.Errorf("give back the file's lease: %w", err)
		}
	case errors.Is(err, unix.EACCES):
		return false, errors.New("it is another user's, and the sender lacks CAP_LEASE")
	case !refused:
		return false, fmt.Errorf("its file system gives no lease: %w", err)
	}
	var system unix.Statfs_t
	if err := unix.Fstatfs(int(fd), &system); err != nil {
		return false, err
	}
	switch uint32(system.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		if refused { // as it also is whenever the server has not delegated the file
			return false, errors.New("it is on a network file system")
		}
	case unix.FUSE_SUPER_MAGIC:
		if !refused { // the kernel knows only the writers that use this mount
			return false, errors.New("it is on a FUSE file system, which other machines may write to")
		}
	}
	return refused, nil
}
