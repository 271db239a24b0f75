package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// maxName is the longest name, in bytes, that common file systems take.
const maxName = 255

// place renames a file to name and replaces nothing. If another file has that name, this one goes beside it, under
// a name with the given time.
func place(from, name string, at time.Time) error {
	for to, attempt := name, 1; ; to, attempt = alternative(name, at, attempt), attempt+1 {
		switch err := renameNoReplace(from, to); {
		case !errors.Is(err, fs.ErrExist):
			return err
		case sameFile(os.Lstat, from, to): // it is there already, by another link
			return os.Remove(from)
		}
	}
}

// alternative returns NAME~TIME.EXT for NAME.EXT, with a number after the time from the second attempt on.
func alternative(name string, at time.Time, attempt int) string {
	const maxExtension = 32
	dir, base := filepath.Split(name)
	tag, extension := at.UTC().Format("~20060102T150405Z"), filepath.Ext(base)
	if attempt > 1 {
		tag += fmt.Sprint("-", attempt)
	}
	if extension == base || len(extension) > maxExtension {
		extension = ""
	}
	stem := strings.TrimSuffix(base, extension)
	if room := maxName - len(tag) - len(extension); len(stem) > room {
		stem = strings.ToValidUTF8(stem[:room], "")
	}
	return dir + stem + tag + extension
}

// renameByLink is renameNoReplace for a system that has no call for it.
func renameByLink(from, to string) error {
	if os.Link(from, to) == nil {
		return os.Remove(from)
	}
	// The name may be taken. But some file systems have no links, and Linux refuses one to another user's file
	// under fs.protected_hardlinks. All that can be done then is to look just before the rename.
	switch _, err := os.Lstat(to); {
	case err == nil:
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: fs.ErrExist}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return os.Rename(from, to)
}
