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
	b, err := d.join()
	if err != nil {
		return nil, err
	}
	defer b.leave()
	var found listing
	b.volume.listings.share(&found, func(all []*listing) {
		files, err := listFolder(b.root, draftFolder, "")
		for _, l := range all {
			l.files, l.err = files, err
		}
	})
	if found.err != nil {
		return nil, unavailable("list drafts", found.err)
	}
	prefix := draftFolder + "/" + keyPrefix(path)
	for _, file := range found.files {
		if !strings.HasPrefix(file, prefix) {
			continue
		}
		if name, ok := parseDraftName(file[len(draftFolder+"/"):]); ok {
			names = append(names, name)
		}
	}
	return names, nil
}

// listing is all that is in the drafts folder. Every merge begins by asking for that, so they share it.
type listing struct {
	files []string
	err   error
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
