package dir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"chunkline/storage"
)

const (
	ownerAccess fs.FileMode = 0o700
	sharedBits  fs.FileMode = 0o077 // of the group and of others

	readBit   fs.FileMode = 4
	searchBit fs.FileMode = 1
)

// hasModes is false where a file's mode says nothing about who may read it.
const hasModes = runtime.GOOS != "windows"

// declined reports whether a file system will not set a mode, a time or an attribute,
// as an SMB mount will not for anyone but the user that it shows as the owner.
func declined(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL)
}

func unlessDeclined(err error) error {
	if declined(err) {
		return nil
	}
	return err
}

// makePrivate creates the folders above one of chunkline's own files. Only their owner may
// enter them, so the mode of a file within decides nothing until that is published.
func makePrivate(root *os.Root, name string) error {
	_, err := privateWalk.above(root, name)
	return err
}

var privateWalk = walk{create: func(l level) error {
	if l.name == ownFolder { // whoever may read the directory may read its id
		return makeFolder(l.parent, l.base, nil)
	}
	return makeFolder(l.parent, l.base, new(ownerAccess))
}}

// restrict takes from one of chunkline's own folders the access that an earlier release gave it.
func restrict(root *os.Root, folder string) error {
	info, err := root.Lstat(folder)
	if err != nil || info.Mode()&sharedBits == 0 {
		return unlessAbsent(err)
	}
	return unlessDeclined(root.Chmod(folder, info.Mode()&^sharedBits))
}

// makeFolder creates a folder, and makes its name durable.
func makeFolder(root *os.Root, name string, mode *fs.FileMode) error {
	if err := createFolder(root, name, mode); err != nil {
		return err
	}
	return syncFolder(root, path.Dir(name))
}

// createFolder creates a folder with a mode, or with nil as the umask has it. At no moment
// is the folder open to more users than the mode admits.
func createFolder(root *os.Root, name string, mode *fs.FileMode) error {
	want := fs.ModePerm
	if mode != nil {
		want = mode.Perm() | ownerAccess
	}
	err := root.Mkdir(name, want)
	if err == nil && mode != nil {
		err = undoUmask(root, name, want)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func undoUmask(root *os.Root, folder string, want fs.FileMode) error {
	info, err := root.Lstat(folder)
	if err != nil || info.Mode()&want == want {
		return err
	}
	if want &= aclLimit(root, folder); info.Mode()&want == want {
		return nil
	}
	// A chmod by a user outside the folder's group clears its setgid bit.
	setgid := info.Mode() & fs.ModeSetgid
	groups, _ := os.Getgroups() // without them the folder only stays narrower
	if setgid != 0 && os.Geteuid() != 0 && !slices.Contains(append(groups, os.Getegid()), groupOf(info)) {
		return nil
	}
	return unlessDeclined(root.Chmod(folder, want|setgid))
}

// folderMode returns the sender's mode for a folder above the file, or nil.
func folderMode(f storage.File, folder string) *fs.FileMode {
	below, ok := strings.CutPrefix(f.Path, folder+"/")
	if i := len(f.DirModes) - 1 - strings.Count(below, "/"); ok && i >= 0 {
		return &f.DirModes[i]
	}
	return nil
}

// aclLimit returns the permission bits that the default ACL of its folder leaves to a new
// file. The kernel applies that limit when it creates a file, but not in a chmod.
func aclLimit(root *os.Root, name string) fs.FileMode {
	return limitOf(folderAttribute(root, path.Dir(name), defaultACL))
}

func limitOf(acl []byte) fs.FileMode {
	// The attribute is a version of four bytes, and then entries of a tag, the bits and an id, sorted by tag.
	const header, entry, groupTag, maskTag, otherTag = 4, 8, 0x04, 0x10, 0x20
	var group, other fs.FileMode = 7, 7
	for i := header; i+entry <= len(acl); i += entry {
		switch bits := fs.FileMode(binary.LittleEndian.Uint16(acl[i+2:]) & 7); binary.LittleEndian.Uint16(acl[i:]) {
		case groupTag, maskTag:
			group = bits
		case otherTag:
			other = bits
		}
	}
	return ownerAccess | group<<3 | other
}

// audience is the widest class of users that has some access.
type audience int

const (
	onlyOwner audience = iota
	itsGroup
	everyone
)

func (a audience) String() string { return [...]string{"its owner", "its group", "everyone"}[a] }

func audienceOf(mode, bit fs.FileMode) audience {
	switch {
	case mode&bit != 0:
		return everyone
	case mode&(bit<<3) != 0:
		return itsGroup
	}
	return onlyOwner
}

// sendersReaders returns who could read the file at its sender.
func sendersReaders(f storage.File) audience {
	readers := everyone
	if f.Mode != nil {
		readers = audienceOf(*f.Mode, readBit)
	}
	for _, mode := range f.DirModes {
		readers = min(readers, audienceOf(mode, searchBit))
	}
	return readers
}

var errExposed = errors.New("this file system does not keep permissions")

// checkReaders fails if more users than at its sender could read f, given the name and the
// mode that it has here. On a mount with fixed modes, nothing else keeps a file private.
func checkReaders(root *os.Root, name string, mode fs.FileMode, f storage.File) error {
	readers, allowed := audienceOf(mode, readBit), sendersReaders(f)
	if !hasModes || readers <= allowed {
		return nil
	}
	_, _ = walk{check: func(l level) error { // a folder that cannot be examined keeps nobody out
		readers = min(readers, audienceOf(l.info.Mode(), searchBit))
		return nil
	}}.above(root, name)
	if readers > allowed {
		readers = min(readers, visitors(root.Name()))
	}
	if readers > allowed {
		return fmt.Errorf("%w, so %s could read a file that is only for %s: mount it with narrower modes or below a private folder, or send the file with wider ones",
			errExposed, readers, allowed)
	}
	return nil
}

// visitors returns who can enter a directory, through all that lie above it.
func visitors(dir string) audience {
	widest := everyone
	dir, err := filepath.EvalSymlinks(dir)
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil {
			widest = min(widest, audienceOf(info.Mode(), searchBit))
		}
	}
	return widest
}
