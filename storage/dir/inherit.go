package dir

import (
	"crypto/rand"
	"fmt"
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
var inheritedAttributes = [...]string{defaultACL, "system.nfs4_acl", "security.selinux"}

// legacy is what a folder passes on to a file that is created in it, and to the folders that are created below it.
type legacy struct {
	group      int
	setgid     bool
	attributes [len(inheritedAttributes)]string
	acl        string // on Windows
}

func legacyOf(f *folder) legacy {
	l := legacy{group: groupOf(f.info), setgid: f.info.Mode()&fs.ModeSetgid != 0, acl: inheritedACL(f.file)}
	for i, name := range inheritedAttributes {
		value, _ := xattr.FGet(f.file, name) // one that the folder does not show is empty
		l.attributes[i] = string(value)
	}
	return l
}

// modeLimit is aclLimit for the files in an open folder.
func (f *folder) modeLimit() fs.FileMode { return limitOf([]byte(f.legacy().attributes[0])) }

// inheritAlike reports whether a file gets the same group and ACL in both folders.
func inheritAlike(_ *os.Root, a, b *folder) bool {
	return a.legacy() == b.legacy()
}

// createHidden is that of a batch, for a caller that has none.
func (d *Directory) createHidden(name string, f storage.File) (*os.File, error) {
	b, err := d.join()
	if err != nil {
		return nil, err
	}
	defer b.leave()
	hidden, err := b.makeOwn(parentOf(name))
	if err != nil {
		return nil, unavailable(opWrite, err)
	}
	near, _ := b.above(f.Name()) // publishing finds out what is wrong with the path
	return b.createHidden(hidden, name, f, near)
}

// createHidden creates the empty file, in hidden, that will be published as f. hidden is one of
// chunkline's own folders, and near the innermost folder above f that exists, or nil.
//
// A file gets its group and its ACL from the folder in which it is created, and its owner may
// be unable to set them afterwards. So if f's folder gives other ones, the file is created
// there and moved away before it has a byte.
func (b *batch) createHidden(hidden *folder, name string, f storage.File, near *folder) (_ *os.File, err error) {
	in, first, classify := hidden, name, unavailable
	if near == nil || !inheritAlike(b.root, hidden, near) {
		if in, err = b.makeAbove(f); err != nil {
			return nil, ofPath(opWrite, err)
		}
		first, classify = path.Join(in.name, ownFolder+"-"+strings.ToLower(rand.Text())), ofPath
	}
	// O_NONBLOCK means nothing to a regular file, and saves the calls with which Go would try it.
	b.volume.naming.Lock()
	file, err := in.root.OpenFile(path.Base(first), os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, draftMode(f))
	b.volume.naming.Unlock()
	if err != nil {
		return nil, classify(opWrite, fmt.Errorf("in %q: %w", in.name, err))
	}
	if first != name {
		err = b.root.Rename(first, name)
	}
	if err == nil && hidden.info.Mode()&sharedBits != 0 {
		var info fs.FileInfo
		if info, err = file.Stat(); err == nil {
			err = checkReaders(b.root, name, info.Mode(), f)
		}
	}
	if err != nil {
		file.Close()
		_, _ = in.root.Remove(path.Base(first)), b.root.Remove(name) // it has one of the two names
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
