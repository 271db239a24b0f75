package dir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"chunkline/storage"
)

// renameExclusive fails with fs.ErrExist if the new name is taken, and with
// errors.ErrUnsupported on a file system that cannot tell, such as NFS.
func renameExclusive(root *os.Root, from, to string) error {
	source, err := root.Open(path.Dir(from) + "/")
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := root.Open(path.Dir(to) + "/")
	if err != nil {
		return err
	}
	defer target.Close()
	return renameBetween(source, path.Base(from), target, path.Base(to))
}

// diskSpace returns the free and the total bytes of a directory's file system. Both are 0 if it does not tell.
func diskSpace(root *os.Root) (free, total int64) {
	var disk syscall.Statfs_t
	if syscall.Statfs(root.Name(), &disk) != nil {
		return 0, 0
	}
	bytes := func(blocks uint64) int64 { return int64(min(float64(blocks)*float64(disk.Bsize), 1<<62)) }
	return bytes(disk.Bavail), bytes(disk.Blocks)
}

// allocate claims the space for a file's first bytes, where the file system can.
func allocate(file *os.File, size int64) error {
	if err := syscall.Fallocate(int(file.Fd()), 0, 0, size); storage.Full(err) || errors.Is(err, syscall.EFBIG) {
		return err
	}
	return nil
}

// allocated returns the space that a file takes, which is less than its size if it has holes.
func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

// punchHole makes a range of a file read as zeros, and frees its space.
func punchHole(file *os.File, offset, size int64) error {
	return syscall.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}

// dropFromCache lets the kernel reuse the pages of a range that is synced. A large file
// would otherwise push everything else out of the page cache.
func dropFromCache(file *os.File, offset, size int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, size, unix.FADV_DONTNEED) // it is only advice
}

// changeTime returns when a file's bytes or attributes last changed. No program can set that back.
func changeTime(info fs.FileInfo) (_ time.Time, known bool) {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix()), true
}
