package mirror

import (
	"cmp"
	"hash/maphash"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"chunkline/source/manifest"
	"chunkline/storage"
)

// table has a slot for each of a manifest's entries, under a hash of its name. So a store may list its tree in any
// order, and no name is held in memory. The seed is random, so a collision cannot be planned and does not recur.
type table struct {
	slots []row
	// folded has a hash of each name in lower case. A collision only has something removed a little sooner.
	folded []uint32
}

var seed = maphash.MakeSeed()

type row struct {
	key uint64
	slot
}

// slot is what a comparison knows of an entry.
type slot struct {
	// look is a hash of what a listing shows of it.
	look uint32
	kind manifest.Kind
	// taken means that the site wants it.
	taken bool
	// old means that the baseline's manifest lists the same generation.
	old   bool
	state state
}

// outsideLink is the kind of a link that the site does not make, because it leads outside.
const outsideLink manifest.Kind = 'o'

// state is what the walk has found at an entry's path.
type state uint8

const (
	absent    state = iota
	unchanged       // since the baseline
	similar         // it looks as it is listed
	different
	// taken by a file of the mirror, which is either about to be removed or of a later manifest
	occupied
)

func (t *table) add(name string, s slot) {
	t.slots, t.folded = append(t.slots, row{maphash.String(seed, name), s}), append(t.folded, fold(name))
}

func fold(name string) uint32 {
	return uint32(maphash.String(seed, strings.ToLower(norm.NFC.String(name))))
}

func (t *table) seal() {
	slices.SortFunc(t.slots, func(a, b row) int { return cmp.Compare(a.key, b.key) })
	slices.Sort(t.folded)
}

// respells reports whether a file system that ignores case may take a name for a listed one.
func (t *table) respells(name string) bool {
	_, found := slices.BinarySearch(t.folded, fold(name))
	return found
}

// find returns nil for a name that is not listed.
func (t *table) find(name string) *slot {
	i, found := slices.BinarySearchFunc(t.slots, maphash.String(seed, name), func(r row, key uint64) int { return cmp.Compare(r.key, key) })
	if !found {
		return nil
	}
	return &t.slots[i].slot
}

// lookOf hashes what a store's listing has in common with a manifest. Any change also moves an entry's time of change,
// so for a file this only guards against a directory that has been put in another's place.
func (c *comparison) lookOf(e storage.Entry) uint32 {
	type look struct {
		size, time int64
		mode       fs.FileMode
		target     string
	}
	var l look
	if e.Mode.IsRegular() {
		l.size = e.Size
	}
	if c.shape != nil {
		l.time, l.target = e.ModTime.UnixNano(), e.Target
		if e.Target == "" {
			l.mode = e.Mode.Perm()
		}
	}
	return uint32(maphash.Comparable(seed, l))
}

// entryOf returns what is to be at an entry's path.
func entryOf(h *manifest.Header, e *manifest.Entry) storage.Entry {
	want := storage.Entry{Path: h.Path(e.Name), Mode: e.Mode.Perm(), Size: e.Size, ModTime: time.Unix(0, e.ModTime), Target: e.Target}
	switch {
	case e.Kind == manifest.Link:
		want.Mode = fs.ModeSymlink
	case e.Kind == manifest.Directory && e.Mode == manifest.NoMode:
		want.Mode = fs.ModeDir | 0o755
	case e.Kind == manifest.Directory:
		want.Mode |= fs.ModeDir
	}
	return want
}

func kindOf(mode fs.FileMode) manifest.Kind {
	switch {
	case mode.IsDir():
		return manifest.Directory
	case mode.IsRegular():
		return manifest.File
	case mode.Type() == fs.ModeSymlink:
		return manifest.Link
	}
	return 0
}
