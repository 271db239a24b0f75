package dir

import (
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"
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
	switch err := unix.Renameat2(int(source.Fd()), path.Base(from), int(target.Fd()), path.Base(to), unix.RENAME_NOREPLACE); {
	case err == nil:
		return nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EINTR), errors.Is(err, unix.EPERM): // a plain rename may still work
		return errors.ErrUnsupported
	default:
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
}
