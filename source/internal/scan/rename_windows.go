package scan

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// renameNoReplace renames a file, or fails with fs.ErrExist if the new name is taken.
func renameNoReplace(from, to string) error {
	source, sourceErr := windows.UTF16PtrFromString(from)
	target, targetErr := windows.UTF16PtrFromString(to)
	err := errors.Join(sourceErr, targetErr)
	if err == nil {
		err = windows.MoveFileEx(source, target, 0)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}
