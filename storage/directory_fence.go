package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// Lease names the holder of a draft. Tokens count only within their epoch.
type Lease struct {
	Epoch string // without a dot
	Token uint64
}

// DraftName names a draft in a directory.
type DraftName struct {
	Key string // the same for all drafts of one path
	Lease
}

func (n DraftName) file() string {
	return fmt.Sprintf("%s/%s.%s.%d.part", draftFolder, n.Key, n.Epoch, n.Token)
}

func parseDraftName(base string) (DraftName, bool) {
	fields := strings.Split(base, ".")
	if len(fields) != 4 {
		return DraftName{}, false
	}
	token, err := strconv.ParseUint(fields[2], 10, 64)
	name := DraftName{fields[0], Lease{fields[1], token}}
	return name, err == nil && name.file() == draftFolder+"/"+base
}

// Drafts lists the drafts of a path, or with "" of all paths.
func (d *Directory) Drafts(_ context.Context, path string) ([]DraftName, error) {
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, err := listFolder(root, draftFolder, keyPrefix(path))
	if err != nil {
		return nil, unavailable("list drafts", err)
	}
	var names []DraftName
	for _, file := range files {
		if name, ok := parseDraftName(strings.TrimPrefix(file, draftFolder+"/")); ok {
			names = append(names, name)
		}
	}
	return names, nil
}

// keyPrefix begins the names of a path's drafts and uploads. For "" it is empty.
func keyPrefix(path string) string {
	if path == "" {
		return ""
	}
	return pathKey(path) + "."
}

// Revoke removes a draft. Once it has succeeded, the draft was either published
// before or never will be. It succeeds for a draft that is gone.
func (d *Directory) Revoke(_ context.Context, name DraftName) error {
	root, err := d.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Remove(name.file()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unavailable("revoke a draft", err)
	}
	return nil
}
