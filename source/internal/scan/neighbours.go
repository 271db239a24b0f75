package scan

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"chunkline/source/internal/model"
)

// maxNeighbours bounds the files that are examined for one.
const maxNeighbours = 256

// Neighbours finds the files beside others. It lists each directory and examines each file once, so it is for one
// batch of files. The zero value is ready for use.
type Neighbours struct {
	names    map[string][]string // by directory, in order
	versions map[string]model.Version
}

// Of returns the other regular files in f's directory, under the paths that they would have beside f's. In a large
// directory it returns only those whose names begin like f's, as those of rotated files and backups do.
func (n *Neighbours) Of(f model.File) (found []model.File) {
	if n.names == nil {
		n.names, n.versions = map[string][]string{}, map[string]model.Version{}
	}
	dir, own := filepath.Split(f.Local())
	names, listed := n.names[dir]
	if !listed {
		entries, _ := os.ReadDir(filepath.Clean(dir)) // whatever it misses goes in full
		for _, entry := range entries {
			if entry.Type().IsRegular() {
				names = append(names, entry.Name())
			}
		}
		n.names[dir] = names
	}
	var stem string
	if len(names) > maxNeighbours {
		stem, _ = model.Unrotated(own)
		stem = strings.TrimSuffix(stem, filepath.Ext(stem))
	}
	first, _ := slices.BinarySearch(names, stem)
	for _, name := range names[first:min(len(names), first+maxNeighbours)] {
		if !strings.HasPrefix(name, stem) || name == own {
			continue
		}
		other := model.File{Root: f.Root, Name: strings.TrimSuffix(f.Name, own) + name, Path: path.Join(path.Dir(f.Path), name)}
		if _, seen := n.versions[dir+name]; !seen {
			n.versions[dir+name] = Latest(other).Version
		}
		other.Version = n.versions[dir+name]
		found = append(found, other)
	}
	return found
}
