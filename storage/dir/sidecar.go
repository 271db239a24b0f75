package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"chunkline/storage"
)

// sidecarFolder has a subfolder for each first three digits of a storage.PathKey.
const (
	sidecarFolder = ownFolder + "/generations"
	sidecarShards = 1 << 12
	// sidecarGrace outlasts the time for which an NFS client may cache that a file is absent.
	sidecarGrace = 10 * time.Minute
)

// sidecar is a file's generationAttribute, as a file of its own, for a file system that
// has no extended attributes.
//
// It cannot arrive in the same rename as the bytes. So it is synced first, under the name
// of its draft, and counts only while the file at its path has the draft's size, and either its
// modification time and inode or its checksum. The sidecar of the file that is being replaced stays until after the
// rename, so whichever file a crash leaves at the path has its own.
type sidecar struct {
	generationAttribute
	Name  string `json:"name"`  // the file's path
	Draft string `json:"draft"` // where the file was before the rename
	Inode uint64 `json:"inode,string"`
	Size  int64  `json:"size,string"`
}

func (s *sidecar) describes(info fs.FileInfo) bool {
	return s.Inode == inode(info) && s.resembles(info)
}

// resembles reports whether the file may be the sidecar's under another inode number, as on
// some SMB mounts and in a copy of the directory. Only its checksum can tell.
func (s *sidecar) resembles(info fs.FileInfo) bool {
	return s.Size == info.Size() && s.Modified == info.ModTime().UnixNano()
}

// sidecarsOf lists the sidecars that have been written for a path.
func sidecarsOf(root *os.Root, name string) ([]string, error) {
	key := storage.PathKey(name)
	return listFolder(root, sidecarFolder+"/"+key[:3], key)
}

// write returns the path's earlier sidecars, which the rename will make obsolete.
func (s *sidecar) write(root *os.Root) (earlier []string, err error) {
	key := storage.PathKey(s.Name)
	_, writer, _ := strings.Cut(strings.TrimSuffix(path.Base(s.Draft), ".part"), ".")
	name := fmt.Sprintf("%s/%s/%s.%s.json", sidecarFolder, key[:3], key, writer)
	if earlier, err = sidecarsOf(root, s.Name); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(earlier, func(other string) bool { return other == name }), writeJSON(root, name, *s)
}

func loadSidecar(root *os.Root, name string) (*sidecar, error) {
	text, err := root.ReadFile(name)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	return decodeVersioned[sidecar](text, name, directoryFormat)
}

// readSidecar returns the generation in the newest of a path's sidecars that match, or nil.
func readSidecar(root *os.Root, name string, match func(*sidecar) bool) (newest *generationAttribute, err error) {
	candidates, err := sidecarsOf(root, name)
	for _, candidate := range candidates {
		s, err := loadSidecar(root, candidate)
		if err != nil {
			return nil, err
		}
		// An inode is used again, and two generations may have the same size and time.
		if s != nil && match(s) && (newest == nil || s.generation(name).Compare(newest.generation(name)) > 0) {
			newest = &s.generationAttribute
		}
	}
	return newest, err
}

// Sweep removes the sidecars of files that consumers have taken or replaced, and of
// drafts that were never published. It goes through all of them in 64 calls.
func (d *Directory) Sweep(context.Context) error {
	return d.within("prune sidecars", func(root *os.Root) (err error) {
		for range sidecarShards / 64 {
			d.nextShard = (d.nextShard + 1) % sidecarShards
			names, listErr := listFolder(root, fmt.Sprintf("%s/%03x", sidecarFolder, d.nextShard), "")
			err = errors.Join(err, listErr)
			for _, name := range names {
				if obsoleteSidecar(root, name) {
					err = errors.Join(err, unlessAbsent(root.Remove(name)))
				}
			}
		}
		return err
	})
}

// obsoleteSidecar checks the draft before the path: once the draft is gone, the file has
// been published or never will be. Any error keeps the sidecar.
func obsoleteSidecar(root *os.Root, name string) bool {
	if info, err := root.Lstat(name); err != nil || time.Since(info.ModTime()) < sidecarGrace {
		return false
	}
	s, err := loadSidecar(root, name)
	if s == nil {
		return err == nil
	}
	if _, err := root.Lstat(s.Draft); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	info, err := root.Lstat(s.Name)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && s.Size != info.Size() && s.Inode != inode(info)
}
