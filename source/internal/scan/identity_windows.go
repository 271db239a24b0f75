package scan

import (
	"io/fs"
	"os"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"chunkline/source/internal/model"
)

// HasModes says whether permission bits tell who may use a file. Go makes them up from the read-only attribute.
const HasModes = false

const openFlags = os.O_RDONLY

// identity makes do with the creation time, which is all that a stat tells. versionAt and versionOfOpen add the change time.
func identity(info fs.FileInfo) (changed int64, inode uint64) {
	data, ok := info.Sys().(*syscall.Win32FileAttributeData)
	if !ok {
		return 0, 0
	}
	return data.CreationTime.Nanoseconds(), 0
}

// versionAt returns the version of the file that a stat has just found at name.
func versionAt(name string, info fs.FileInfo) model.Version {
	if !info.Mode().IsRegular() {
		return versionOf(info)
	}
	file, err := openShared(name, windows.FILE_READ_ATTRIBUTES, shareAll) // which no other program's handle can refuse
	if err != nil {
		return versionOf(info)
	}
	defer file.Close()
	return versionOfOpen(file, info)
}

// versionOfOpen returns the version that a stat of an open file has just found.
func versionOfOpen(file *os.File, info fs.FileInfo) model.Version {
	version := versionOf(info)
	conn, err := file.SyscallConn() // since another goroutine may close the file
	if err != nil {
		return version
	}
	var basic struct { // FILE_BASIC_INFO
		_       [3]int64
		changed windows.Filetime // zero on FAT
		_       [2]uint32
	}
	_ = conn.Control(func(handle uintptr) {
		err = windows.GetFileInformationByHandleEx(windows.Handle(handle), windows.FileBasicInfo, (*byte)(unsafe.Pointer(&basic)), uint32(unsafe.Sizeof(basic)))
	})
	if err == nil && basic.changed != (windows.Filetime{}) {
		version.Changed = basic.changed.Nanoseconds()
	}
	return version
}

// IsMountPoint returns false, since a drive that is disconnected leaves no empty directory behind.
func IsMountPoint(string) bool { return false }

// IsSystemName reports whether Windows, or Office for its locks, keeps a hidden file or folder of that name among users' files.
func IsSystemName(base string) bool {
	switch strings.ToLower(base) {
	case "desktop.ini", "thumbs.db", "$recycle.bin", "system volume information":
		return true
	}
	return strings.HasPrefix(base, "~$")
}
