package dir

import (
	"errors"
	"io/fs"
	"os"
	"reflect"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"chunkline/storage"
)

func renameExclusive(*os.Root, string, string) error { return errors.ErrUnsupported }

// diskSpace returns the free and the total bytes of a directory's volume, within this user's quota. Both are 0 if it does not tell.
func diskSpace(root *os.Root) (free, total int64) {
	var available, size uint64
	name, err := windows.UTF16PtrFromString(root.Name() + `\`) // without which a share is not found
	if err != nil || windows.GetDiskFreeSpaceEx(name, &available, &size, nil) != nil {
		return 0, 0
	}
	return int64(min(available, 1<<62)), int64(min(size, 1<<62))
}

// allocate claims the space for a file's first bytes, where the file system can.
func allocate(file *os.File, size int64) error {
	err := windows.SetFileInformationByHandle(windows.Handle(file.Fd()), windows.FileAllocationInfo, (*byte)(unsafe.Pointer(&size)), uint32(unsafe.Sizeof(size)))
	if storage.Full(err) {
		return err
	}
	return nil
}

func allocated(info fs.FileInfo) int64       { return info.Size() }
func punchHole(*os.File, int64, int64) error { return errors.ErrUnsupported }

func dropFromCache(*os.File, int64, int64) {}

func changeTime(fs.FileInfo) (_ time.Time, known bool) { return time.Time{}, false }

// inode returns a file's index on its volume. Without it, a sidecar could not tell its generation from the one before
// if both had the same size and time. Every stat through an os.Root or an open file has the index, for os.SameFile, but
// Go exports it nowhere.
func inode(info fs.FileInfo) uint64 {
	stat := reflect.ValueOf(info).Elem()
	return stat.FieldByName("idxhi").Uint()<<32 | stat.FieldByName("idxlo").Uint()
}

func groupOf(fs.FileInfo) int { return 0 }
