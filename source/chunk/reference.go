package chunk

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// MaxReference is the most chunks that one reference can stand for.
const MaxReference = 4096

// Chunks returns how many chunks a reference stands for.
func (r *Record) Chunks() int64 { return int64(len(r.Value) / sha256.Size) }

// Span returns where in the file count of a reference's chunks lie, from index on.
func (r *Record) Span(index, count int64) (offset, size int64) {
	offset = index * r.ChunkSize
	return offset, min(offset+count*r.ChunkSize, r.Size) - offset
}

// Resolve returns the record that would have carried one of a reference's chunks. It fails
// unless value, as read from the base, has the SHA-256 sum that the reference gives.
func (r *Record) Resolve(index int64, value []byte) (_ Record, ok bool) {
	i := (index - r.Index) * sha256.Size
	if sum := sha256.Sum256(value); !bytes.Equal(sum[:], r.Value[i:i+sha256.Size]) {
		return Record{}, false
	}
	c := Record{File: r.File, Index: index, Value: value, CRC: Checksum(value)}
	if r.Last && index == r.Index+r.Chunks()-1 {
		c.Last, c.FileCRC, c.SHA256, c.After, c.Folder = true, r.FileCRC, r.SHA256, r.After, r.Folder
	}
	return c, true
}

// reference reads a reference's own headers, and returns the number of bytes that it stands for.
func (d *decoder) reference(r *Record) (length int64) {
	r.Base = &Generation{Path: r.Path, Created: d.timestamp(headerBaseCreated, d.required(headerBaseCreated)), ID: d.required(headerBaseID)}
	d.check(headerBaseID, checkID(r.Base.ID))
	if text, ok := d.text(headerBaseSecret); ok {
		secret, err := hex.DecodeString(text)
		if err != nil || len(secret) != SecretSize {
			d.check(headerBaseSecret, fmt.Errorf("is not %d hex digits", 2*SecretSize))
		}
		r.BaseSecret = secret
	}
	d.required(headerSize)
	n := r.Chunks()
	switch {
	case n < 1 || n > MaxReference || len(r.Value)%sha256.Size != 0:
		d.checkWith("the record's value ", "value", fmt.Errorf("has %d bytes, which is not 1 to %d SHA-256 sums", len(r.Value), MaxReference))
	case (r.Index+n-1)*r.ChunkSize >= r.Size:
		d.check(headerSize, fmt.Errorf("is %d, so chunk %d has no bytes to refer to", r.Size, r.Index+n-1))
	case r.Last:
		_, length = r.Span(r.Index, n)
		return length
	}
	return n * r.ChunkSize
}
