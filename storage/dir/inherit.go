package dir

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/pkg/xattr"

	"chunkline/storage"
)

const defaultACL = "system.posix_acl_default"

// inheritedAttributes are those of a folder that shape the files created in it.
var inheritedAttributes = []string{defaultACL, "system.nfs4_acl", "security.selinux"}

// createHidden creates the empty file, in one of chunkline's own folders, that will be published as f.
//
// A file gets its group and its ACL from the folder in which it is created, and its owner may
// be unable to set them afterwards. So if f's folder gives other ones, the file is created
// there and moved away before it has a byte.
func (d *Directory) createHidden(root *os.Root, name string, f storage.File) (*os.File, error) {
	if err := makePrivate(root, name); err != nil {
		return nil, unavailable(opWrite, err)
	}
	first, classify := name, unavailable
	if !inheritAlike(root, path.Dir(name), nearestFolder(root, f.Name())) {
		first, classify = path.Join(path.Dir(f.Name()), ownFolder+"-"+strings.ToLower(rand.Text())), ofPath
		if err := d.makeParents(root, f); err != nil {
			return nil, ofPath(opWrite, err)
		}
	}
	file, err := root.OpenFile(first, os.O_WRONLY|os.O_CREATE|os.O_EXCL, draftMode(f))
	if err != nil {
		return nil, classify(opWrite, err)
	}
	if first != name {
		err = root.Rename(first, name)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = file.Stat()
	}
	if err == nil {
		err = checkReaders(root, name, info.Mode(), f)
	}
	if err != nil {
		file.Close()
		_, _ = root.Remove(first), root.Remove(name) // it has one of the two names
		return nil, ofPath(opWrite, err)
	}
	return file, nil
}

// draftMode is as near to a file's own mode as still lets its owner write it, since a
// later chmod may be refused.
func draftMode(f storage.File) fs.FileMode {
	if f.Mode != nil {
		return f.Mode.Perm() | 0o600
	}
	return 0o666
}

// nearestFolder returns the innermost folder above name that exists. Folders that are
// created below it pass on what it does.
func nearestFolder(root *os.Root, name string) string {
	for name = path.Dir(name); name != "."; name = path.Dir(name) {
		if _, err := root.Lstat(name); err == nil {
			break
		}
	}
	return name
}

// inheritAlike reports whether a file gets the same group and ACL in both folders.
func inheritAlike(root *os.Root, a, b string) bool {
	infoA, errA := root.Lstat(a)
	infoB, errB := root.Lstat(b)
	if errA != nil || errB != nil || groupOf(infoA) != groupOf(infoB) || (infoA.Mode()^infoB.Mode())&fs.ModeSetgid != 0 {
		return false
	}
	for _, name := range inheritedAttributes {
		if !bytes.Equal(folderAttribute(root, a, name), folderAttribute(root, b, name)) {
			return false
		}
	}
	return true
}

// folderAttribute returns nil if the folder does not show the attribute.
func folderAttribute(root *os.Root, folder, name string) []byte {
	file, err := root.OpenFile(folder, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	value, err := xattr.FGet(file, name)
	if err != nil {
		return nil
	}
	return value
}
