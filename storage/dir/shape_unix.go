//go:build unix

package dir

import (
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// inParent makes a system call with the descriptor of a name's folder, and its base.
func inParent(root *os.Root, op, name string, call func(folder int, base string) error) error {
	folder, err := root.Open(path.Dir(name) + "/")
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := call(int(folder.Fd()), path.Base(name)); err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// removeFolder removes nothing but an empty folder, even if a file has just taken its place.
func removeFolder(root *os.Root, name string) error {
	return inParent(root, "rmdir", name, func(folder int, base string) error { return unix.Unlinkat(folder, base, unix.AT_REMOVEDIR) })
}

// setLinkTime sets the modification time of a link itself.
func setLinkTime(root *os.Root, name string, t time.Time) error {
	return inParent(root, "utimensat", name, func(folder int, base string) error {
		at := unix.NsecToTimespec(t.UnixNano())
		return unix.UtimesNanoAt(folder, base, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
	})
}
