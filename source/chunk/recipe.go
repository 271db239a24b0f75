package chunk

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// A recipe's value is one formula for each chunk of its run. A formula is the chunk's SHA-256 sum, and then literal
// bytes and copies from the base in turn, until the chunk is full:
//
//	varint: length, which may be 0 | that many bytes | varint: size of the copy | varint: its offset in the base | ...

// Copy is a range of a chunk that the base has too.
type Copy struct {
	At   int64 // in the chunk
	From int64 // in the base
	Size int64
}

// MaxCopies returns the most copies that a chunk of the given size can be made of. Each may cost the destination a read.
func MaxCopies(size int64) int { return int(8 + size/512) }

// MaxRecipe returns the most bytes that a recipe's value can have, before any compression.
func MaxRecipe(chunkSize int64) int64 { return max(chunkSize, MaxReference*sha256.Size) }

// AppendFormula adds the next chunk to a recipe's value. The chunk is data, which must not be empty, and sum is its
// SHA-256. The copies must lie within data, in order and without overlap. What they leave out goes as literal bytes, and
// so do the copies beyond MaxCopies. Copies that continue each other count as one.
func AppendFormula(value, data []byte, sum [sha256.Size]byte, copies []Copy) []byte {
	value = append(value, sum[:]...)
	var at int64
	for c := range joined(copies, int64(len(data))) {
		value = append(binary.AppendUvarint(value, uint64(c.At-at)), data[at:c.At]...)
		value = binary.AppendUvarint(binary.AppendUvarint(value, uint64(c.Size)), uint64(c.From))
		at = c.At + c.Size
	}
	if rest := data[at:]; len(rest) > 0 {
		value = append(binary.AppendUvarint(value, uint64(len(rest))), rest...)
	}
	return value
}

// FormulaSize returns how many bytes AppendFormula adds for a chunk of the given size.
func FormulaSize(size int64, copies []Copy) int64 {
	var scratch [binary.MaxVarintLen64]byte
	varint := func(n int64) int64 { return int64(binary.PutUvarint(scratch[:], uint64(n))) }
	total, at := int64(sha256.Size), int64(0)
	for c := range joined(copies, size) {
		total += varint(c.At-at) + c.At - at + varint(c.Size) + varint(c.From)
		at = c.At + c.Size
	}
	if at < size {
		total += varint(size-at) + size - at
	}
	return total
}

// joined yields the copies that a formula for a chunk of the given size gets.
func joined(copies []Copy, size int64) iter.Seq[Copy] {
	return func(yield func(Copy) bool) {
		for i, room := 0, MaxCopies(size); i < len(copies) && room > 0; room-- {
			c := copies[i]
			for i++; i < len(copies) && copies[i].At == c.At+c.Size && copies[i].From == c.From+c.Size; i++ {
				c.Size += copies[i].Size
			}
			if c.Size > 0 && !yield(c) {
				return
			}
		}
	}
}

// Formula says how one chunk of a recipe or a reference is made. That of a reference is a single copy.
type Formula struct {
	Index, Size int64

	record     *Record
	sum, steps []byte
}

// Formulas yields the formulas of a valid recipe or reference, from the chunk with the given index on.
func (r *Record) Formulas(from int64) iter.Seq[Formula] {
	return func(yield func(Formula) bool) {
		rest := r.Value
		for index := r.Index; index < r.Index+r.Chunks(); index++ {
			var f Formula
			var err error
			if f, rest, err = r.cutFormula(index, rest); err != nil || index >= from && !yield(f) {
				return
			}
		}
	}
}

func (r *Record) cutFormula(index int64, value []byte) (f Formula, rest []byte, err error) {
	if len(value) < sha256.Size {
		return f, nil, errCutShort
	}
	f = Formula{Index: index, record: r, sum: value[:sha256.Size], steps: value[sha256.Size:]}
	_, f.Size = r.Span(index, 1)
	rest, err = f.walk(func(int64, []byte) {}, func(Copy) {})
	return f, rest, err
}

// Copies returns the ranges that the chunk takes from the base, in the chunk's order.
func (f Formula) Copies() (copies []Copy) {
	_, _ = f.walk(func(int64, []byte) {}, func(c Copy) { copies = append(copies, c) }) // Formulas has checked it
	return copies
}

// Resolve returns the record that would have carried the chunk. value must have the chunk's size, and the base's bytes
// where Copies says. Resolve adds the literal bytes, and fails unless the result has the formula's SHA-256 sum.
func (f Formula) Resolve(value []byte) (_ Record, ok bool) {
	if int64(len(value)) != f.Size {
		return Record{}, false
	}
	_, err := f.walk(func(at int64, literal []byte) { copy(value[at:], literal) }, func(Copy) {})
	if sum := sha256.Sum256(value); err != nil || !bytes.Equal(sum[:], f.sum) {
		return Record{}, false
	}
	r := f.record
	c := Record{File: r.File, Index: f.Index, Value: value, CRC: Checksum(value)}
	if r.Last && f.Index == r.Index+r.Chunks()-1 {
		c.Last, c.FileCRC, c.SHA256, c.After, c.Folder = true, r.FileCRC, r.SHA256, r.After, r.Folder
	}
	return c, true
}

// These quote nothing of the value, which may have come encrypted.
var (
	errCutShort = errors.New("is cut short, or has a number that is too large")
	errOverfull = errors.New("has more bytes than the chunk")
	errEmpty    = errors.New("has a copy of no bytes")
	errTooFar   = errors.New("has a copy that ends past the largest file, 5 TiB")
	errTooMany  = errors.New("has more copies than 8, and one for every 512 bytes")
)

// walk visits the parts of the chunk in order, and returns what follows the formula.
func (f Formula) walk(literal func(at int64, data []byte), copied func(Copy)) (rest []byte, err error) {
	rest = f.steps
	if !f.record.IsRecipe() {
		copied(Copy{From: f.Index * f.record.ChunkSize, Size: f.Size})
		return rest, nil
	}
	number := func() int64 {
		n, length := binary.Uvarint(rest)
		if length <= 0 || n > MaxFileSize {
			err = errCutShort
			return 0
		}
		rest = rest[length:]
		return int64(n)
	}
	for at, room := int64(0), MaxCopies(f.Size); at < f.Size; room-- {
		length := number()
		switch {
		case length > f.Size-at:
			return nil, errOverfull
		case err != nil || length > int64(len(rest)):
			return nil, errCutShort
		}
		literal(at, rest[:length])
		if at, rest = at+length, rest[length:]; at == f.Size {
			break
		}
		c := Copy{At: at, Size: number(), From: number()}
		switch {
		case err != nil:
			return nil, err
		case c.Size == 0:
			return nil, errEmpty
		case c.Size > f.Size-at:
			return nil, errOverfull
		case c.From+c.Size > MaxFileSize:
			return nil, errTooFar
		case room == 0:
			return nil, errTooMany
		}
		copied(c)
		at += c.Size
	}
	return rest, nil
}

// recipe reads a recipe's own headers and checks its formulas. It returns the number of bytes that it stands for.
func (d *decoder) recipe(r *Record) (length int64) {
	d.base(r)
	if path, ok := d.text(headerBasePath); ok {
		r.Base.Path = path
		d.check(headerBasePath, CheckRecordPath(path))
	}
	r.Count = d.number(headerCount, d.required(headerCount), 1, MaxReference)
	length = d.runLength(r)
	invalid := func(err error) { d.checkWith("the record's value ", "value", err) }
	if limit := MaxRecipe(r.ChunkSize); int64(len(r.Value)) > limit {
		invalid(fmt.Errorf("has more than %d bytes, the limit for a recipe with this chunk size", limit))
	}
	rest := r.Value
	for index := r.Index; index < r.Index+r.Count && d.err == nil; index++ {
		var err error
		if _, rest, err = r.cutFormula(index, rest); err != nil {
			invalid(fmt.Errorf("is no valid recipe: the formula of chunk %d %w", index, err))
		}
	}
	if len(rest) > 0 {
		invalid(errors.New("is no valid recipe: it goes on after its last formula"))
	}
	return length
}
