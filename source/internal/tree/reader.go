package tree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
)

const verifyBuffer = 256 << 10

// Reader reads one version of a file. The stamp does not show every change: the
// bytes are only known to be of one version after Verify, if the file was Touched
// or had a writer.
type Reader struct {
	file    *os.File
	version File
	changed int64 // the change time as last seen
}

// Open opens the file. No link leads it out of Root.
func (f File) Open() (*Reader, error) {
	open := os.OpenFile
	if f.Root != "" {
		root, err := os.OpenRoot(f.Root)
		if err != nil {
			return nil, Cause(err)
		}
		defer root.Close()
		open = root.OpenFile
	}
	file, err := open(f.Name, openFlags, 0)
	if err != nil {
		return nil, Cause(err)
	}
	return &Reader{file, f, f.Stamp.Changed}, nil
}

// Fill fills buf from offset. The stamp is compared after the read, so that it
// covers these bytes and all that were read before. It fails with ErrChanged if
// more than the change time differs, or the file has lost its name.
func (r *Reader) Fill(buf []byte, offset int64) error {
	_, readErr := r.file.ReadAt(buf, offset)
	info, err := r.file.Stat()
	if err != nil {
		return Cause(err)
	}
	stamp := stampOf(info)
	if !stamp.Resembles(r.version.Stamp) {
		return ErrChanged
	}
	if stamp.Changed != r.changed {
		if named, err := r.version.stat(); err != nil || !os.SameFile(info, named) {
			return ErrChanged
		}
		r.changed = stamp.Changed
	}
	if readErr != nil {
		return fmt.Errorf("read at byte %d: %w", offset, Cause(readErr))
	}
	return nil
}

// Touched reports whether Fill has seen another change time than the stamp's.
func (r *Reader) Touched() bool { return r.changed != r.version.Stamp.Changed }

// HasWriter reports whether a process has the file open for writing. Such a
// process can change it through a mapping without moving any timestamp. An error
// says why that cannot be told.
func (r *Reader) HasWriter() (bool, error) { return hasWriter(r.file) }

// HasWriter reports whether the file is known to be open for writing.
func (f File) HasWriter() bool { return openForWriting(f.Local()) }

func openForWriting(name string) bool {
	file, err := os.OpenFile(name, openFlags, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	found, _ := hasWriter(file) // sending the file has said why not
	return found
}

// Verify reads the whole file, and fails with ErrChanged unless it has this SHA-256.
func (r *Reader) Verify(ctx context.Context, sum []byte) error {
	size, hash := r.version.Stamp.Size, sha256.New()
	buf := make([]byte, min(size, verifyBuffer))
	for offset := int64(0); offset == 0 || offset < size; offset += verifyBuffer {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		piece := buf[:min(size-offset, verifyBuffer)]
		if err := r.Fill(piece, offset); err != nil {
			return err
		}
		hash.Write(piece)
	}
	if !bytes.Equal(hash.Sum(nil), sum) {
		return ErrChanged
	}
	return nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }
