package rig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Listing describes each name in a tree: its kind, its mode, its time, and its content or target.
type Listing map[string]string

// ListTree reads a tree. The time of a directory is left out, since that alone calls for no manifest.
func ListTree(dir string) (Listing, error) {
	found := Listing{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content []byte
		switch found[name] = info.Mode().String(); {
		case info.IsDir():
			return nil
		case info.Mode().IsRegular():
			content, err = os.ReadFile(filepath.Join(dir, name))
			found[name] += fmt.Sprintf(" %d %.8x", len(content), sha256.Sum256(content))
		default:
			var target string
			target, err = os.Readlink(filepath.Join(dir, name))
			found[name] += " " + target
		}
		found[name] += " " + info.ModTime().UTC().Format(time.RFC3339Nano)
		return err
	})
	return found, err
}

// Compare says how a tree differs from the listing, or returns nil.
func (want Listing) Compare(dir string) error {
	got, err := ListTree(dir)
	if err != nil {
		return err
	}
	var differences []error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(got))))) {
		if got[name] != want[name] && len(differences) < 10 {
			differences = append(differences, fmt.Errorf("%s is %q, want %q", filepath.Join(dir, name), got[name], want[name]))
		}
	}
	return errors.Join(differences...)
}

// ChangeTree makes one random change to a tree: it writes, edits, removes, renames or links something, or changes
// a mode or a time. Names are few, so paths often change their kind.
func ChangeTree(dir string, random *rand.Rand) error {
	listing, err := ListTree(dir)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(listing))
	pick := func(kind byte) string { // any name but the root's if kind is 0
		chosen := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return kind == 0 && name == "." || kind != 0 && listing[name][0] != kind })
		if len(chosen) == 0 {
			return ""
		}
		return filepath.Join(dir, chosen[random.IntN(len(chosen))])
	}
	bases := []string{"a", "b", "a.b", "a b", ".hidden", "x.tmp", "é", "lib"}
	place, file, old := filepath.Join(pick('d'), bases[random.IntN(len(bases))]), pick('-'), pick(0)
	content := func() []byte {
		data := make([]byte, []int{0, 10, 300, 300, 5000, 200_000}[random.IntN(6)])
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		return data
	}
	switch choice := random.IntN(14); {
	case choice < 3:
		return errors.Join(os.RemoveAll(place), os.Mkdir(place, 0o750))
	case choice == 3:
		return errors.Join(os.RemoveAll(place), os.Symlink(bases[random.IntN(len(bases))], place))
	case choice == 4 && old != "":
		return os.RemoveAll(old)
	case choice < 7 && old != "":
		if within, _ := filepath.Rel(old, place); !filepath.IsLocal(within) {
			if within, _ := filepath.Rel(place, old); !filepath.IsLocal(within) {
				return errors.Join(os.RemoveAll(place), os.Rename(old, place))
			}
		}
		return nil
	case choice == 7 && file != "":
		return os.Chmod(file, []fs.FileMode{0o600, 0o644, 0o755}[random.IntN(3)])
	case choice == 8 && file != "":
		return os.Chtimes(file, time.Time{}, time.Unix(random.Int64N(2e9), random.Int64N(1e9)))
	case choice == 9 && file != "": // the size and the time stay, as in a reproducible build
		info, err := os.Stat(file)
		if err != nil {
			return err
		}
		data := make([]byte, info.Size())
		copy(data, content())
		return errors.Join(os.WriteFile(file, data, 0), os.Chtimes(file, time.Time{}, info.ModTime()))
	}
	return errors.Join(os.RemoveAll(place), os.WriteFile(place, content(), 0o644))
}
