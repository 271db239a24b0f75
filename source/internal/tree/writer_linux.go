package tree

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// These file systems also refuse a lease whenever their server has not delegated
// the file, so a refusal says nothing about writers. The numbers are statfs(2)'s.
const (
	nfsMagic  = 0x6969
	cifsMagic = 0xff534d42
	smb2Magic = 0xfe534d42
)

// hasWriter asks for a read lease, which Linux refuses while any process has the
// file open or mapped for writing. The lease is given back at once, since it makes
// a writer's open wait.
func hasWriter(file *os.File) (bool, error) {
	fd := file.Fd()
	_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETLEASE, syscall.F_RDLCK)
	if errno == 0 {
		_, _, errno = syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETLEASE, syscall.F_UNLCK)
		if errno != 0 {
			return false, fmt.Errorf("give back the file's lease: %w", errno)
		}
		return false, nil
	}
	if errno != syscall.EAGAIN {
		return false, fmt.Errorf("F_SETLEASE, which is for the file's owner or CAP_LEASE: %w", errno)
	}
	var system syscall.Statfs_t
	if err := syscall.Fstatfs(int(fd), &system); err != nil {
		return false, err
	}
	switch uint32(system.Type) {
	case nfsMagic, cifsMagic, smb2Magic:
		return false, errors.New("it is on a network file system")
	}
	return true, nil
}
