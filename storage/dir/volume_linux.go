package dir

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// syncsWhole reports whether a file system is of a kind that syncfs is known to make durable. FUSE, for one, does not pass it on.
func syncsWhole(top *os.File) bool {
	var disk unix.Statfs_t
	kinds := []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC}
	return unix.Fstatfs(int(top.Fd()), &disk) == nil && slices.Contains(kinds, uint32(disk.Type))
}

// prepareWholeSync returns the call that makes all of a file system durable, and which must then be made, or else nil.
func prepareWholeSync(root *os.Root) func() error {
	top, err := root.OpenFile(".", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	if !syncsWhole(top) {
		top.Close()
		return nil
	}
	// Without a journal, ext4 writes the last of its metadata after it has flushed the disk's cache. The fsync flushes that again.
	return func() error { return errors.Join(unix.Syncfs(int(top.Fd())), top.Sync(), top.Close()) }
}

// batchSizeOn returns enough drafts for some to be written while others wait for a sync of the whole file system.
// A draft and its folders may take five descriptors.
func batchSizeOn(root *os.Root) int {
	const drafts, descriptors = 1024, 8192
	top, err := root.Open(".")
	if err != nil {
		return 0
	}
	defer top.Close()
	var limit unix.Rlimit
	if !syncsWhole(top) || unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || limit.Cur < descriptors {
		return 0
	}
	return drafts
}

// writeError reports whether writing a file's data to the disk has failed, which syncfs does not tell before Linux 5.8.
// Where the question is refused, as in some sandboxes, a sync of the file answers it.
func writeError(file *os.File) error {
	err := unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE)
	if declined(err) {
		return file.Sync()
	}
	return os.NewSyscallError("sync_file_range", err)
}

// renameBetween is renameExclusive for two open folders.
func renameBetween(source *os.File, from string, target *os.File, to string) error {
	switch err := unix.Renameat2(int(source.Fd()), from, int(target.Fd()), to, unix.RENAME_NOREPLACE); {
	case err == nil:
		return nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EINTR), errors.Is(err, unix.EPERM): // a plain rename may still work
		return errors.ErrUnsupported
	default:
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
}

// hasNoLink reports whether one call has shown that no part of a name is a link. Before Linux 5.6 none can.
func hasNoLink(top *os.File, name string) bool {
	fd, err := unix.Openat2(int(top.Fd()), name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	return err == nil && unix.Close(fd) == nil
}
