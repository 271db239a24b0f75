package dir

import (
	"context"
	"fmt"
	"os"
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
func (d *Directory) Drafts(_ context.Context, path string) (names []storage.DraftName, _ error) {
	files, err := d.list("list drafts", draftFolder, keyPrefix(path))
	for _, file := range files {
		if name, ok := parseDraftName(file); ok {
			names = append(names, name)
		}
	}
	return names, err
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
	return d.within("revoke a draft", func(root *os.Root) error { return root.RemoveAll(draftFile(name)) })
}
