package dir

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// A file system may take two paths for one, because it ignores case or normalises names.
// The ledger knows nothing of that and leases both at once, so the directory itself has to
// keep the second from replacing the first.

const (
	namesLock     = ownFolder + "/names.lock"
	namesLockWait = 10 * time.Second
)

// naming is how a file system treats the case of names.
type naming struct {
	ignoresCase bool
	losesCase   bool // it lists a name in another case than it was given
}

// namingOf finds that out from a file whose name has letters of both cases.
func namingOf(root *os.Root, name string) naming {
	if _, err := root.Lstat(path.Dir(name) + "/" + strings.ToLower(path.Base(name))); err != nil {
		return naming{}
	}
	listed, err := listFolder(root, path.Dir(name), path.Base(name))
	return naming{ignoresCase: true, losesCase: err == nil && len(listed) == 0}
}

// fold gives the same text for names that a file system may take for one.
func fold(name string) string {
	return cases.Fold().String(norm.NFD.String(strings.TrimRight(name, ". ")))
}

// listedName returns the spelling under which an existing name is in its folder. It lists
// the folder only if another spelling leads to a file too.
func listedName(root *os.Root, name string) (string, error) {
	folder, base := path.Split(name)
	spellings := []string{strings.ToLower(base), strings.ToUpper(base), norm.NFC.String(base), norm.NFD.String(base), strings.TrimRight(base, ". ")}
	if !slices.ContainsFunc(spellings, func(other string) bool {
		if other == base || other == "" {
			return false
		}
		_, err := root.Lstat(folder + other)
		return err == nil
	}) {
		return name, nil
	}
	entries, err := listFolder(root, path.Dir(name), "")
	if err != nil || slices.Contains(entries, path.Dir(name)+"/"+base) {
		return name, err
	}
	folded := fold(base)
	i := slices.IndexFunc(entries, func(entry string) bool { return fold(path.Base(entry)) == folded })
	if own, err := root.Lstat(name); i < 0 && err == nil { // an alias of another kind, such as a short name on FAT
		i = slices.IndexFunc(entries, func(entry string) bool {
			info, err := root.Lstat(entry)
			return err == nil && os.SameFile(own, info)
		})
	}
	if i < 0 {
		return name, nil // it has been removed
	}
	return path.Clean(entries[i]), nil
}

func sameName(kind, first, second string) error {
	form := "%q"
	if norm.NFC.String(first) == norm.NFC.String(second) { // they look alike unless they are escaped
		form = "%+q"
	}
	return fmt.Errorf("the %s "+form+" %w: this file system takes "+form+" for the same name", kind, first, errInTheWay, second)
}

// checkFolderName fails if a folder exists in another case. Folders that differ only in their
// normal form are shared, since a file system may list either form for a name that it was given.
func (d *Directory) checkFolderName(root *os.Root, folder string) error {
	if d.naming.losesCase {
		return nil
	}
	listed, err := listedName(root, folder)
	if err == nil && norm.NFC.String(listed) != norm.NFC.String(folder) {
		return sameName("folder", listed, folder)
	}
	return err
}

// checkFileName fails if what is at name belongs to another path, and with fs.ErrNotExist if nothing is there.
func (d *Directory) checkFileName(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		file, info, err := openRegular(root, name)
		if err != nil {
			return err
		}
		defer file.Close()
		// The generation tells the path even where the file system has respelled the name.
		for _, owner := range slices.Compact([]string{name, norm.NFC.String(name), norm.NFD.String(name)}) {
			a, err := readGeneration(root, file, info, owner)
			if err != nil || a != nil && owner == name {
				return err
			}
			if _, err := root.Lstat(owner); a != nil && err == nil {
				return sameName("file", owner, name)
			}
		}
		if d.naming.losesCase {
			return fmt.Errorf("a file that was not sent as %q %w: this file system keeps no case, so it cannot tell its name", name, errInTheWay)
		}
	}
	listed, err := listedName(root, name)
	if err == nil && listed != name {
		return sameName("file", listed, name)
	}
	return err
}

// renameError is the failure of a rename, as opposed to that of a check before it.
type renameError struct{ error }

func (e renameError) Unwrap() error { return e.error }

// place renames a file to its path, unless that would replace the file of another path, or one that mayReplace objects to.
func (d *Directory) place(ctx context.Context, root *os.Root, from, to string, mayReplace func(fs.FileInfo) error) error {
	switch err := renameExclusive(root, from, to); {
	case err == nil:
		return nil
	case !errors.Is(err, fs.ErrExist) && !errors.Is(err, errors.ErrUnsupported):
		return renameError{err}
	}
	unlock, err := d.lockName(ctx, root, to)
	if err != nil {
		return err
	}
	defer unlock()
	if err := unlessAbsent(d.checkFileName(root, to)); err != nil {
		return err
	}
	info, err := root.Lstat(to)
	if err == nil && !info.IsDir() { // which the rename refuses
		err = mayReplace(info)
	} else {
		err = unlessAbsent(err)
	}
	if err != nil {
		return err
	}
	if err := replace(root, from, to); err != nil {
		return renameError{err}
	}
	return nil
}

// nameLocks let this process check and take a name in one step.
var nameLocks [64]sync.Mutex

// lockName keeps other writers from taking a name between its check and its rename. Only
// where case is ignored is it worth a lock that other workers see, and that a frozen one can hold.
func (d *Directory) lockName(ctx context.Context, root *os.Root, name string) (unlock func(), err error) {
	local := &nameLocks[crc32.ChecksumIEEE([]byte(fold(name)))%uint32(len(nameLocks))]
	if !d.naming.ignoresCase {
		local.Lock()
		return local.Unlock, nil
	}
	ctx, cancel := context.WithTimeout(ctx, namesLockWait)
	defer cancel()
	shared := flock.New(filepath.Join(root.Name(), namesLock), flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS locks only what is open for writing
	if _, err := shared.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock %s: %w", namesLock, err)
	}
	return func() { shared.Close() }, nil
}
