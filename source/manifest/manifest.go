// Package manifest is the format in which a sender lists a mirror's tree: a header, and then a line for each
// directory, file and link. docs/reference/mirrors.md specifies it. A Reader and a Writer take a line at a time, so a
// tree of any size costs them no memory. guard.go has the limit on deletions, and links.go says which links stay inside.
package manifest

import (
	"cmp"
	"crypto/sha256"
	"io/fs"
	"math"
	"path"
	"time"

	"chunkline/source/filter"
)

// Limits of the format. A site keeps 20 bytes for each entry, and the links, while it compares.
const (
	MaxEntries   = 10_000_000
	MaxLinkBytes = 64 << 20 // of all links' names and targets
	MaxTarget    = 4095
	MaxGlobs     = 1024
	MaxFollows   = 32
)

// Root is the name of the mirror's own directory, which is the first entry.
const Root = "."

// Header is what a manifest says of the whole mirror.
type Header struct {
	Prefix string
	// Follows has the times at which some of the sender's earlier manifests were created. A file that was created before
	// one of them is listed only if that one lists it too. So a site that has applied it need not look at those files again.
	Follows []int64
	// MaxDelete is the guard's limit.
	MaxDelete Limit
	// Filter is the sender's. What it leaves out is not listed, and is not deleted either.
	Filter filter.Filter
}

// Path returns the path of an entry's name. That of the Root is the prefix.
func (h *Header) Path(name string) string {
	switch {
	case name == Root:
		return h.Prefix
	case h.Prefix == "":
		return name
	}
	return h.Prefix + "/" + name
}

// Name is the inverse of Path, for a path at or below the prefix.
func (h *Header) Name(path string) string {
	switch {
	case path == h.Prefix:
		return Root
	case h.Prefix == "":
		return path
	}
	return path[len(h.Prefix)+1:]
}

// Covers reports whether the sender's filter takes a name, so that its absence from the manifest means something.
func (h *Header) Covers(name string, isDir bool) bool {
	if !isDir {
		return h.Filter.Admits(name)
	}
	for ; name != Root; name = path.Dir(name) {
		if !h.Filter.Matches(name, true) {
			return false
		}
	}
	return true
}

// Kind is what an entry is.
type Kind byte

// The kinds, by the letter that begins their lines.
const (
	Directory Kind = 'd'
	File      Kind = 'f'
	Link      Kind = 'l'
	// Unknown is a name that the sender could not read. Nothing at or below it is deleted.
	Unknown Kind = '?'
)

// NoMode is the Mode of an entry whose sender has no permission bits.
const NoMode = fs.ModeIrregular

// Entry is one line. It has only the fields that its Kind calls for.
type Entry struct {
	Kind Kind
	Name string // below the prefix
	Mode fs.FileMode
	// ModTime is in nanoseconds since 1970, as is Created.
	ModTime int64
	Target  string // of a link

	// The rest is of a file. Created and ID name its generation.
	Size    int64
	CRC     uint64
	SHA256  [sha256.Size]byte
	Created int64
	ID      string
}

// Nanos returns a time as an entry has it. One that does not fit becomes the nearest that does.
func Nanos(t time.Time) int64 {
	const limit = math.MaxInt64/int64(time.Second) - 1
	return min(max(t.Unix(), -limit), limit)*int64(time.Second) + int64(t.Nanosecond())
}

// Compare orders names as a manifest lists them: segment by segment, so that a directory is followed by all that is in it.
func Compare(a, b string) int {
	if a == Root || b == Root {
		return cmp.Compare(rank(a != Root), rank(b != Root))
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Or(cmp.Compare(rank(a[i] != '/'), rank(b[i] != '/')), cmp.Compare(a[i], b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

func rank(later bool) int {
	if later {
		return 1
	}
	return 0
}
