package dir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE

// reopen opens a name with an access and a sharing that os.Root does not offer. It follows no link at that name.
func reopen(root *os.Root, name string, access, share uint32) (*os.File, error) {
	const noAccess = os.O_WRONLY | os.O_RDWR // which is how Go asks for a handle that conflicts with no other
	found, err := root.OpenFile(name, noAccess|windows.O_FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	same := windows.OBJECT_ATTRIBUTES{RootDirectory: windows.Handle(found.Fd()), ObjectName: new(windows.NTUnicodeString)}
	same.Length = uint32(unsafe.Sizeof(same))
	var handle windows.Handle
	err = windows.NtCreateFile(&handle, access|windows.SYNCHRONIZE, &same, new(windows.IO_STATUS_BLOCK), nil, 0, share,
		windows.FILE_OPEN, windows.FILE_SYNCHRONOUS_IO_NONALERT|windows.FILE_OPEN_REPARSE_POINT, 0, 0)
	if status, failed := errors.AsType[windows.NTStatus](err); failed {
		return nil, &fs.PathError{Op: "open", Path: name, Err: status.Errno()}
	}
	return os.NewFile(uintptr(handle), name), err
}

// syncFolder makes the names in a folder durable, where the file system needs to be asked. That takes a handle that
// may add files to the folder. A user who gets none has added nothing there.
func syncFolder(root *os.Root, name string) error {
	folder, err := reopen(root, name, windows.FILE_WRITE_DATA, shareAll)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !unsupported(err) {
		return err
	}
	return nil
}

// unsupported reports whether a file system lacks an operation, as FAT lacks links.
func unsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, windows.ERROR_INVALID_FUNCTION) || errors.Is(err, windows.ERROR_INVALID_PARAMETER)
}

// errOpenElsewhere is no refusal, since the file is replaced once it has been closed.
var errOpenElsewhere = errors.New("is open in another program, and Windows lets it be replaced only once that has closed it")

// checkClosed fails if a program has the file at name open, other than with the sharing given.
func checkClosed(root *os.Root, name string, share uint32) error {
	file, err := reopen(root, name, windows.DELETE, share)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return fmt.Errorf("%q %w", name, errOpenElsewhere)
	} else if err == nil {
		file.Close()
	}
	return nil // a rename reports any other obstacle
}

// checkReplaceable fails if a program lets no other delete the file at name, as most that read one do.
func checkReplaceable(root *os.Root, name string) error { return checkClosed(root, name, shareAll) }

// replace renames a file over another. Windows denies access for that also if the other is read-only, or open.
// On FAT and on shares any handle is in the way, whatever it lets others do.
func replace(root *os.Root, from, to string) error {
	err := root.Rename(from, to)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	old, statErr := root.Lstat(to)
	if statErr != nil || old.IsDir() {
		return err
	}
	if err := checkClosed(root, to, 0); err != nil {
		return err
	}
	readOnly := old.Mode()&0o200 == 0 && root.Chmod(to, 0o666) == nil
	if err = root.Rename(from, to); err != nil && readOnly {
		_ = root.Chmod(to, old.Mode()) // the rename's error says more
	}
	return err
}

// inheritedACL returns the entries that a folder passes on to a new file, which keeps them when it is renamed. It is
// empty if the folder does not show its ACL.
func inheritedACL(folder *os.File) (entries string) {
	descriptor, err := windows.GetSecurityInfo(windows.Handle(folder.Fd()), windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil || descriptor == nil {
		return ""
	}
	acl, _, err := descriptor.DACL()
	for i := uint16(0); err == nil && acl != nil && i < acl.AceCount; i++ {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err = windows.GetAce(acl, uint32(i), &entry); err == nil && entry.Header.AceFlags&windows.OBJECT_INHERIT_ACE != 0 {
			// The header's flags differ between a folder and its subfolders, and mean nothing to a file.
			body := unsafe.Slice((*byte)(unsafe.Pointer(entry)), entry.Header.AceSize)[unsafe.Sizeof(entry.Header):]
			entries += fmt.Sprint(entry.Header.AceType, body)
		}
	}
	return entries
}
