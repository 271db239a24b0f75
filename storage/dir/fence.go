package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"chunkline/storage"
)

func draftFile(n storage.DraftName) string {
	return fmt.Sprintf("%s/%s.%s.%d.part", draftFolder, n.Key, n.Epoch, n.Token)
}

func parseDraftName(base string) (storage.DraftName, bool) {
	fields := strings.Split(base, ".")
	if len(fields) != 4 {
		return storage.DraftName{}, false
	}
	token, err := strconv.ParseUint(fields[2], 10, 64)
	name := storage.DraftName{Key: fields[0], Lease: storage.Lease{Epoch: fields[1], Token: token}}
	return name, err == nil && draftFile(name) == draftFolder+"/"+base
}

// Drafts lists the drafts of a path, or with "" of all paths.
func (d *Directory) Drafts(_ context.Context, path string) ([]storage.DraftName, error) {
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files, err := listFolder(root, draftFolder, keyPrefix(path))
	if err != nil {
		return nil, unavailable("list drafts", err)
	}
	var names []storage.DraftName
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
	return storage.PathKey(path) + "."
}

// Revoke removes a draft. Once it has succeeded, the draft was either published
// before or never will be. It succeeds for a draft that is gone.
func (d *Directory) Revoke(_ context.Context, name storage.DraftName) error {
	root, err := d.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Remove(draftFile(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unavailable("revoke a draft", err)
	}
	return nil
}
