package mirror

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"hash/maphash"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"

	"chunkline/source/internal/model"
	"chunkline/source/manifest"
)

// maxTwins is how many listed files of one content are offered, in case the first are being replaced.
const maxTwins = 4

// twins finds the last manifest's files by their content. It is read when it is first needed, and takes 16 bytes for each.
type twins struct {
	mu     sync.Mutex
	loaded bool
	file   *os.File
	rows   []twin // in order

	replaced int64    // the bytes that HasMoved has been asked about
	present  []uint64 // the identity of each name in the tree, in order
}

type twin struct {
	size, sum uint32 // the low bits of the one, and the first of the other
	offset    int64  // of its line
}

func twinOf(size int64, sum []byte) twin {
	t := twin{size: uint32(size)}
	for _, b := range sum[:min(len(sum), 4)] {
		t.sum = t.sum<<8 | uint32(b)
	}
	return t
}

func (t twin) compare(other twin) int {
	return cmp.Or(cmp.Compare(t.size, other.size), cmp.Compare(t.sum, other.sum), cmp.Compare(t.offset, other.offset))
}

func (t *twins) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.file != nil {
		t.file.Close()
	}
	t.loaded, t.file, t.rows, t.replaced, t.present = false, nil, nil, 0, nil
}

// from returns the rows from the first that is not before the given one. The caller holds the lock.
func (m *Mirror) from(first twin) []twin {
	t := &m.twins
	if !t.loaded {
		if l := m.open(m.file()); l != nil {
			for _, e := range l.Entries() {
				if row := twinOf(e.Size, e.SHA256[:]); e.Kind == manifest.File {
					row.offset = l.Offset
					t.rows = append(t.rows, row)
				}
			}
			t.file = l.file
		}
		slices.SortFunc(t.rows, twin.compare)
		t.loaded = true
	}
	i, _ := slices.BinarySearchFunc(t.rows, first, twin.compare)
	return t.rows[i:]
}

// HasSize reports whether the last manifest may list a file of that size.
func (m *Mirror) HasSize(size int64) bool {
	m.twins.mu.Lock()
	defer m.twins.mu.Unlock()
	rows := m.from(twinOf(size, nil))
	return len(rows) > 0 && rows[0].size == uint32(size)
}

// Twins returns the paths of a few files that the last manifest lists with the content.
func (m *Mirror) Twins(size int64, sum [sha256.Size]byte) (paths []string) {
	m.twins.mu.Lock()
	defer m.twins.mu.Unlock()
	want := twinOf(size, sum[:])
	rows := m.from(want)
	for _, row := range rows[:min(len(rows), maxTwins)] {
		if row.size != want.size || row.sum != want.sum {
			break
		}
		var e manifest.Entry
		line, err := bufio.NewReaderSize(io.NewSectionReader(m.twins.file, row.offset, math.MaxInt32), 512).ReadString('\n')
		if err == nil && e.Parse(strings.TrimSuffix(line, "\n")) == nil && e.Size == size && e.SHA256 == sum {
			paths = append(paths, m.Header.Path(e.Name))
		}
	}
	return paths
}

// HasMoved reports whether a file that another has replaced is still in the tree, under some other name. That takes a
// walk, once for each manifest. Until the replaced files have more bytes than the manifest, it is not worth one.
func (m *Mirror) HasMoved(v model.Version) bool {
	t := &m.twins
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.replaced += v.Size; t.present == nil {
		if info, err := os.Stat(m.file()); err != nil || t.replaced < info.Size() {
			return false
		}
		t.present = []uint64{}
		for node := range m.Tree.Nodes(m.Header.CheckName, nil) {
			t.present = append(t.present, identity(node.Version))
		}
		slices.Sort(t.present)
	}
	_, found := slices.BinarySearch(t.present, identity(v))
	return found
}

// identity is a hash of what a rename does not change.
func identity(v model.Version) uint64 {
	return maphash.Comparable(sumSeed, [...]int64{int64(v.Inode), v.Size, v.ModTime().UnixNano()})
}
