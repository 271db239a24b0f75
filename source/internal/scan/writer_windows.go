package scan

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// Each handle on Windows says what other handles of its file may do: read, write, and rename or delete. An open that
// conflicts with a handle fails with a sharing violation.

const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE

func openShared(name string, access, share uint32) (*os.File, error) {
	wide, err := windows.UTF16PtrFromString(name)
	var handle windows.Handle
	if err == nil {
		handle, err = windows.CreateFile(wide, access, share, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(handle), name), nil
}

// openToRead lets other programs rename and delete the file meanwhile, which os.Open does not.
func openToRead(name string) (*os.File, error) {
	return openShared(name, windows.GENERIC_READ, shareAll)
}

// conflicts reports whether another program's handle keeps a file from being opened in this way. The new handle is
// closed at once, since it makes the opens of others fail.
func conflicts(name string, access, share uint32) (bool, error) {
	file, err := openShared(name, access, share)
	if isLockedOut(err) {
		return true, nil
	} else if err != nil {
		return false, Cause(err)
	}
	return false, file.Close()
}

// isLockedOut reports whether an open has failed because another program keeps the file to itself.
func isLockedOut(err error) bool { return errors.Is(err, windows.ERROR_SHARING_VIOLATION) }

// hasWriter opens the file again without sharing it with writers.
func hasWriter(file *os.File) (bool, error) {
	return conflicts(file.Name(), windows.GENERIC_READ, shareAll&^windows.FILE_SHARE_WRITE)
}

// isPinned reports whether a program has the file open and lets no other rename or delete it, as most readers do.
func isPinned(name string) bool {
	pinned, _ := conflicts(name, windows.DELETE, shareAll) // the rename reports any other obstacle
	return pinned
}
