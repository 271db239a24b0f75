package chunk

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// MaxReference is the most chunks that one reference or recipe can stand for.
const MaxReference = 4096

// IsRecipe reports whether r is a recipe.
func (r *Record) IsRecipe() bool { return r.Base != nil && r.Count > 0 }

// Chunks returns how many chunks a reference or a recipe stands for.
func (r *Record) Chunks() int64 {
	if r.IsRecipe() {
		return r.Count
	}
	return int64(len(r.Value) / sha256.Size)
}

// Span returns where in the file count of a reference's or a recipe's chunks lie, from index on.
func (r *Record) Span(index, count int64) (offset, size int64) {
	offset, size = index*r.ChunkSize, count*r.ChunkSize
	if r.Size != UnknownSize {
		size = min(size, r.Size-offset)
	}
	return offset, size
}

// Resolve is Formula.Resolve for the chunk with the given index.
func (r *Record) Resolve(index int64, value []byte) (_ Record, ok bool) {
	for f := range r.Formulas(index) {
		return f.Resolve(value)
	}
	return Record{}, false
}

// reference reads a reference's own headers, and returns the number of bytes that it stands for.
func (d *decoder) reference(r *Record) (length int64) {
	d.base(r)
	d.required(headerSize)
	if n := r.Chunks(); n < 1 || n > MaxReference || len(r.Value)%sha256.Size != 0 {
		d.checkWith("the record's value ", "value", fmt.Errorf("has %d bytes, which is not 1 to %d SHA-256 sums", len(r.Value), MaxReference))
	}
	return d.runLength(r)
}

func (d *decoder) base(r *Record) {
	r.Base = &Generation{Path: r.Path, Created: d.timestamp(headerBaseCreated, d.required(headerBaseCreated)), ID: d.required(headerBaseID)}
	d.check(headerBaseID, checkID(r.Base.ID))
	if text, ok := d.text(headerBaseSecret); ok {
		secret, err := hex.DecodeString(text)
		if err != nil || len(secret) != SecretSize {
			d.check(headerBaseSecret, fmt.Errorf("is not %d hex digits", 2*SecretSize))
		}
		r.BaseSecret = secret
	}
}

func (d *decoder) runLength(r *Record) int64 {
	n := r.Chunks()
	switch {
	case r.Size != UnknownSize && (r.Index+n-1)*r.ChunkSize >= r.Size:
		d.check(headerSize, fmt.Errorf("is %d, so chunk %d has no bytes to refer to", r.Size, r.Index+n-1))
	case r.Last:
		_, length := r.Span(r.Index, n)
		return length
	}
	return n * r.ChunkSize
}
