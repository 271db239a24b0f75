package scan

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// hasWriter opens the file again without sharing it with writers, which Windows refuses while it has one. The
// handle is closed at once, since it makes a writer's open fail.
func hasWriter(file *os.File) (bool, error) {
	name, err := windows.UTF16PtrFromString(file.Name())
	if err != nil {
		return false, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_READ, windows.FILE_SHARE_READ|windows.FILE_SHARE_DELETE, nil, windows.OPEN_EXISTING, 0, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return false, windows.CloseHandle(handle)
}
