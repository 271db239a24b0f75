// Package storage is where chunks are staged and files are published. It knows
// nothing of Kafka or Raft, and repeats no failed write outside a trial: that is
// for its caller to decide.
//
// This package has the contract. Each back end is a package below it that implements
// Store, and storagetest holds them all to it. Start with Target, and then with Stores.
package storage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"time"

	"github.com/minio/crc64nvme"

	"chunkline/source/chunk"
)

// Content is bytes whose length and CRC-64/NVME are known beforehand, so that
// the store can check them. The reader is not used after the call returns.
//
// A store may have to read the bytes twice. It then copies them into memory, unless the
// reader is a *net.Buffers or has a method Rewind() that returns it to its start.
type Content struct {
	io.Reader
	Size int64
	CRC  uint64
}

// Copy is io.Copy that also returns the CRC, and that stops when ctx ends, which a file does not notice.
func Copy(ctx context.Context, to io.Writer, from io.Reader) (chunk.Sum, error) {
	crc := crc64nvme.New()
	size, err := io.Copy(io.MultiWriter(untilDone{ctx}, to, crc), from)
	return chunk.Sum{CRC: crc.Sum64(), Size: size}, err
}

// untilDone is a writer that fails once its context has ended.
type untilDone struct{ ctx context.Context }

func (w untilDone) Write(p []byte) (int, error) { return len(p), w.ctx.Err() }

// Staging holds segments, by name.
type Staging interface {
	Put(ctx context.Context, name string, content Content) error
	// Read fails with Missing if the segment is absent or ends before offset.
	// It may yield fewer than size bytes.
	Read(ctx context.Context, name string, offset, size int64) (io.ReadCloser, error)
	// Remove succeeds for segments that are absent.
	Remove(ctx context.Context, names []string) error
	// List returns up to limit names after the given one, in order.
	List(ctx context.Context, after string, limit int) ([]string, error)
	// Probe checks that the staging area is there. It may fail with ErrHung.
	Probe(ctx context.Context) error
	// Admit fails as Target.Room does, unless size is 0. It fails with Refused if more users
	// could read the file's segments than could read the file at its sender.
	Admit(f File, size int64) error
	// Allocated returns the space that a segment takes without its holes, if the store tells.
	Allocated(name string) (size int64, known bool)
}

// Published reads what has been published, and needs no Setup.
type Published interface {
	// Open returns what is at path and its bytes, both of one version. It fails
	// with Missing.
	Open(ctx context.Context, path string) (*Object, io.ReadCloser, error)
	// Probe checks that the destination is there.
	Probe(ctx context.Context) error
}

// File is what an object says about itself. It is fixed before its first byte
// is written.
type File struct {
	chunk.Generation
	ModTime time.Time // zero if unknown
	Meta    chunk.Metadata
	Mode    *fs.FileMode // nil if unknown; only a directory keeps it
	// DirModes are the permission bits of the path's innermost directories, outermost first. Only a directory uses them.
	DirModes []fs.FileMode
	// PartSize is the size of each part of an upload but the last. Only a directory needs it.
	PartSize int64
	// Lineage is the same for all generations of one file at its sender, if the sender tells such files apart.
	Lineage string
	// KeptAs, if set, is the kept name at which the file is written, in place of its path.
	KeptAs string
}

// Name returns where the file is written.
func (f File) Name() string { return cmp.Or(f.KeptAs, f.Path) }

// Object describes what is at a path.
type Object struct {
	Generation *chunk.Generation // nil if someone else wrote the object
	Size       int64
	CRC        *uint64 // nil if the store does not tell
	ETag       string  // changes when the bytes do
	Lineage    string
	// Altered means that someone has changed the bytes of the generation. Size is then the file's own, and CRC is nil.
	Altered bool
	// Edited is when someone else last wrote or changed the file. It is zero if that was before the destination was set up.
	Edited time.Time
	// Modified is the file's modification time, or when the object was written.
	Modified time.Time
	// Kept means that the generation is another path's, and is kept under this name.
	Kept bool
}

// AsSent reports whether the object is a generation whose bytes nobody has changed.
func (o *Object) AsSent() bool { return o.Generation != nil && !o.Altered }

// Same reports whether a later stat has found the same file. Two generations with the same bytes may share an ETag.
func (o *Object) Same(later *Object) bool {
	return later != nil && o.ETag == later.ETag &&
		(o.Generation == nil || later.Generation != nil && later.Generation.Compare(*o.Generation) == 0)
}

// Write describes a file that is written as a draft.
type Write struct {
	File
	Size    int64
	CRC     uint64
	Replace *Object // nil if nothing may be at the path
	Within  time.Duration
	// Holes is how many of the bytes are known to be long runs of zeros, for which a directory needs no room.
	Holes int64
}

// Upload names a file that is written in parts.
type Upload struct {
	Path string
	ID   string
}

// Part is a part of an upload.
type Part struct {
	Number int32
	ETag   string
	CRC    *uint64 // nil if the store does not tell
}

// PathKey stands for a path where the path may be too long.
func PathKey(path string) string {
	sum := sha256.Sum256([]byte(path))
	return hex.EncodeToString(sum[:16])
}
