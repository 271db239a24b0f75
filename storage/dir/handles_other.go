//go:build !windows

package dir

import (
	"errors"
	"os"
	"syscall"
)

// syncFolder makes the names in a folder durable, where the file system needs
// to be asked.
func syncFolder(root *os.Root, name string) error {
	folder, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !unsupported(err) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// unsupported reports whether a file system lacks an operation.
func unsupported(err error) bool { return errors.Is(err, errors.ErrUnsupported) }

// checkReplaceable has nothing to check, since a file is replaced whoever has it open.
func checkReplaceable(*os.Root, string) error { return nil }

func replace(root *os.Root, from, to string) error { return root.Rename(from, to) }

// inheritedACL is empty, since an ACL is one of the inheritedAttributes here.
func inheritedACL(*os.File) string { return "" }
