package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// A watcher holds its journal's lock for as long as it runs, and bbolt opens no file without that lock. So a report
// reads the pages itself. It never holds a sender up, and also works beside one that is frozen.
//
// That is safe because bbolt copies on write: it overwrites no page of the newest commit, and each commit ends by
// changing one of the two meta pages. A page is therefore whole if, after it was read, both are still as they were.
// Otherwise the reader starts again from the new commit's root, at the key where it had stopped.

// The layout of bbolt's files, version 2, which are in the byte order of the machine.
const (
	boltMagic, boltVersion = 0xED0CDAED, 2
	pageHeader             = 16 // id, flags, count of elements, count of overflow pages
	elementSize            = 16
	bucketHeader           = 16 // the root's page, or 0 if the only page follows inline
	branchPage, leafPage   = 1, 2
	maxDepth               = 32 // ends a cycle in a damaged file
)

type metaPage struct {
	Header                                  [pageHeader]byte
	Magic, Version, PageSize, Flags         uint32
	Root, Sequence, Freelist, Pages, Commit uint64
	Checksum                                uint64
}

const metaSize = 80

var (
	order = binary.NativeEndian

	errOvertaken = errors.New("the journal has had another commit")
)

// commit is one state of a bbolt file that another process may be writing.
type commit struct {
	file  *os.File
	metas [2][metaSize]byte
	metaPage
}

// readUnlocked visits a bucket's keys in order, each once and with a value that was committed. Without a name it
// visits the names of the buckets. A bucket that is missing has no keys.
func readUnlocked(ctx context.Context, file *os.File, bucket []byte, visit func(key, value []byte) error) error {
	var next []byte
	each := func(key, value []byte) error {
		next = append(append(next[:0], key...), 0)
		return visit(key, value)
	}
	for ctx.Err() == nil {
		c, err := newestCommit(file)
		if err == nil {
			err = c.walkBucket(bucket, bytes.Clone(next), each)
		}
		if !errors.Is(err, errOvertaken) {
			return err
		}
	}
	return context.Cause(ctx)
}

func newestCommit(file *os.File) (*commit, error) {
	c := &commit{file: file}
	if err := c.readAt(c.metas[0][:], 0); err != nil {
		return nil, err
	}
	// The first page tells where the second begins. A write that is under way leaves that field as it is.
	c.PageSize = order.Uint32(c.metas[0][pageHeader+8:])
	if err := c.readAt(c.metas[1][:], int64(c.PageSize)); err != nil {
		return nil, err
	}
	for _, raw := range c.metas {
		var m metaPage
		_, _ = binary.Decode(raw[:], order, &m) // the sizes are equal
		sum := fnv.New64a()
		sum.Write(raw[pageHeader : metaSize-8])
		if m.Magic == boltMagic && m.Version == boltVersion && m.Checksum == sum.Sum64() && m.Commit >= c.Commit && m.PageSize >= metaSize {
			c.metaPage = m
		}
	}
	if c.Magic == 0 {
		return nil, c.unlessOvertaken(damaged(errors.New("it has no valid meta page")))
	}
	return c, nil
}

func (c *commit) readAt(p []byte, offset int64) error {
	_, err := c.file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return damaged(errors.New("it was cut short"))
	}
	return err
}

// unlessOvertaken returns outcome if all that has been read so far still belongs to the newest commit.
func (c *commit) unlessOvertaken(outcome error) error {
	var now [2][metaSize]byte
	if err := errors.Join(c.readAt(now[0][:], 0), c.readAt(now[1][:], int64(c.PageSize))); err != nil {
		return err
	}
	if now != c.metas {
		return errOvertaken
	}
	return outcome
}

// page returns a page together with those that it overflows into.
func (c *commit) page(id uint64) ([]byte, error) {
	if id >= c.Pages {
		return nil, damaged(fmt.Errorf("page %d lies beyond its end", id))
	}
	page, offset := make([]byte, c.PageSize), int64(id)*int64(c.PageSize)
	if err := c.unlessOvertaken(c.readAt(page, offset)); err != nil {
		return nil, err
	}
	switch overflow := uint64(order.Uint32(page[12:])); {
	case order.Uint64(page) != id || id+overflow >= c.Pages:
		return nil, damaged(fmt.Errorf("page %d has a wrong header", id))
	case overflow > 0:
		page = make([]byte, (overflow+1)*uint64(c.PageSize))
		return page, c.unlessOvertaken(c.readAt(page, offset))
	}
	return page, nil
}

func (c *commit) walkBucket(name, from []byte, visit func(key, value []byte) error) error {
	page, err := c.page(c.Root)
	if err != nil {
		return err
	}
	if name == nil {
		return c.walk(page, from, 0, visit)
	}
	var header []byte
	if err := c.walk(page, name, 0, func(key, value []byte) error {
		if bytes.Equal(key, name) {
			header = value
		}
		return nil
	}); err != nil || header == nil {
		return err
	}
	if len(header) < bucketHeader {
		return damaged(fmt.Errorf("%q is no bucket", name))
	}
	if page = header[bucketHeader:]; order.Uint64(header) != 0 {
		if page, err = c.page(order.Uint64(header)); err != nil {
			return err
		}
	}
	return c.walk(page, from, 0, visit)
}

// walk visits the keys below a page, from the given one on.
func (c *commit) walk(page, from []byte, depth int, visit func(key, value []byte) error) error {
	elements, isLeaf, ok := parsePage(page)
	if !ok || depth > maxDepth {
		return damaged(errors.New("a page is malformed"))
	}
	for i, e := range elements {
		var err error
		switch {
		case isLeaf && bytes.Compare(e.key, from) >= 0:
			err = visit(e.key, e.value)
		case !isLeaf && (i+1 == len(elements) || bytes.Compare(elements[i+1].key, from) > 0):
			var child []byte
			if child, err = c.page(e.child); err == nil {
				err = c.walk(child, from, depth+1, visit)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// element is a leaf's key and value, or a branch's child and the first key below that.
type element struct {
	key, value []byte
	child      uint64
}

func parsePage(page []byte) (elements []element, isLeaf, ok bool) {
	if len(page) < pageHeader {
		return nil, false, false
	}
	kind, count := order.Uint16(page[8:]), int(order.Uint16(page[10:]))
	if kind != branchPage && kind != leafPage || pageHeader+count*elementSize > len(page) {
		return nil, false, false
	}
	for i := range count {
		// An element gives its key's position from its own start. A leaf's value follows its key.
		rest := page[pageHeader+i*elementSize:]
		field := func(n int) uint64 { return uint64(order.Uint32(rest[4*n:])) }
		position, keySize, valueSize := field(0), field(1), uint64(0)
		if kind == leafPage {
			position, keySize, valueSize = field(1), field(2), field(3)
		}
		if position+keySize+valueSize > uint64(len(rest)) {
			return nil, false, false
		}
		elements = append(elements, element{rest[position:][:keySize], rest[position+keySize:][:valueSize], order.Uint64(rest[8:])})
	}
	return elements, kind == leafPage, true
}
