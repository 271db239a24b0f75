package scan

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"chunkline/source/internal/model"
)

const verifyBuffer = 256 << 10

// Reader reads one version of a file. Metadata does not show every change: if the change time has moved or the
// file had a writer, only Verify can show that the bytes are all of one version.
type Reader struct {
	file    *os.File
	source  model.File
	changed int64 // the change time as last seen
}

// Open opens the file, and refuses a symbolic link that leads out of Root.
func Open(f model.File) (*Reader, error) {
	open, name := openToRead, cmp.Or(f.Via, f.Name)
	if f.Root != "" && f.Via == "" {
		root, err := os.OpenRoot(f.Root)
		if err != nil {
			return nil, Cause(err)
		}
		defer root.Close()
		open = func(name string) (*os.File, error) { return root.OpenFile(name, openFlags, 0) }
	}
	file, err := open(name)
	if err != nil {
		return nil, Cause(err)
	}
	return &Reader{file, f, f.Version.Changed}, nil
}

// Fill fills buf from offset. It stats the file after the read, so that the check covers these bytes and all
// earlier ones. It fails with ErrChanged if more than the change time differs, or if the name now holds another
// file. An Unsettled file may also have grown, which only Verify can tell from a rewrite.
func (r *Reader) Fill(buf []byte, offset int64) error {
	_, readErr := r.file.ReadAt(buf, offset)
	info, err := r.file.Stat()
	if err != nil {
		return Cause(err)
	}
	version := versionOfOpen(r.file, info)
	if grown := r.source.Unsettled && grownFrom(version, r.source.Version); !grown && !version.EqualExceptCtime(r.source.Version) {
		return model.ErrChanged
	}
	if version.Changed != r.changed {
		if named, err := stat(r.source); err != nil || !os.SameFile(info, named) {
			return model.ErrChanged
		}
		r.changed = version.Changed
	}
	if errors.Is(readErr, io.EOF) && version.Size > r.source.Version.Size { // it was truncated and has grown again
		return model.ErrChanged
	}
	if readErr != nil {
		return fmt.Errorf("read at byte %d: %w", offset, Cause(readErr))
	}
	return nil
}

// CtimeChanged reports whether Fill has seen another change time than that of the version being read.
func (r *Reader) CtimeChanged() bool { return r.changed != r.source.Version.Changed }

// HasWriter reports whether a process has the file open for writing. Such a
// process can change it through a mapping without moving any timestamp. An error
// says why that cannot be told.
func (r *Reader) HasWriter() (bool, error) { return hasWriter(r.file) }

// HasWriter reports whether the file is known to be open for writing. False does not mean that it is closed.
func HasWriter(f model.File) bool {
	open, _ := checkWriter(f.Readable())
	return open
}

func checkWriter(name string) (bool, error) {
	file, err := openToRead(name)
	if isLockedOut(err) { // which is how most programs on Windows write
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("it cannot be opened: %w", Cause(err))
	}
	defer file.Close()
	return hasWriter(file)
}

// Verify reads the whole file, and fails with ErrChanged unless it has this SHA-256.
func (r *Reader) Verify(ctx context.Context, sum []byte) error {
	found, err := r.Sum(ctx)
	if err == nil && !bytes.Equal(found, sum) {
		return model.ErrChanged
	}
	return err
}

// Sum reads the whole file, and returns its SHA-256.
func (r *Reader) Sum(ctx context.Context) ([]byte, error) {
	size, hash := r.source.Version.Size, sha256.New()
	buf := make([]byte, min(size, verifyBuffer))
	for offset := int64(0); offset == 0 || offset < size; offset += verifyBuffer {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		piece := buf[:min(size-offset, verifyBuffer)]
		if err := r.Fill(piece, offset); err != nil {
			return nil, err
		}
		hash.Write(piece)
	}
	return hash.Sum(nil), nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }
