package job

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// The copies of several chunks are sorted by their place in the base, and those that lie close together share one
// read. Each read streams straight into the chunks, so no pattern of copies takes more memory than the chunks do.

const (
	// maxGap is how many bytes are read and dropped to save a request.
	maxGap = 256 << 10
	// maxCopies ends a piece early, so that a wrong hash shows before many reads are made.
	maxCopies = 1024
	// manyReads is what a recipe may need before it counts as scattered.
	manyReads = 1024
)

// planPiece returns the formulas to resolve together. It stops at the first that reaches past the end of the base.
func planPiece(delta *chunk.Record, index, count, baseSize int64) (formulas []chunk.Formula) {
	total := 0
	for f := range delta.Formulas(index) {
		copies := f.Copies()
		if slices.ContainsFunc(copies, func(c chunk.Copy) bool { return c.From+c.Size > baseSize }) {
			break
		}
		formulas = append(formulas, f)
		if total += len(copies); total >= maxCopies || int64(len(formulas)) == count {
			break
		}
	}
	return formulas
}

// Scattered reports whether a recipe needs so many reads of its base that it would be slow to resolve.
func Scattered(delta *chunk.Record) bool {
	var end int64
	reads := 0
	for f := range delta.Formulas(delta.Index) {
		for _, r := range coalesce([]chunk.Formula{f}) {
			if r.from < end || r.from > end+maxGap {
				reads++
			}
			end = r.end
		}
		if reads > manyReads {
			return true
		}
	}
	return false
}

// read is a range of the base, and the copies that lie in it, by offset.
type read struct {
	from, end int64
	copies    []placed
}

// placed is a copy into one of a piece's chunks.
type placed struct {
	chunk.Copy
	chunk int
}

func coalesce(formulas []chunk.Formula) (reads []read) {
	var copies []placed
	for i, f := range formulas {
		for _, c := range f.Copies() {
			copies = append(copies, placed{c, i})
		}
	}
	slices.SortFunc(copies, func(a, b placed) int { return cmp.Compare(a.From, b.From) })
	for len(copies) > 0 {
		r, n := read{from: copies[0].From, end: copies[0].From}, 0
		for ; n < len(copies) && copies[n].From <= r.end+maxGap; n++ {
			r.end = max(r.end, copies[n].From+copies[n].Size)
		}
		r.copies, copies = copies[:n], copies[n:]
		reads = append(reads, r)
	}
	return reads
}

func (e *Env) readAll(ctx context.Context, name string, values [][]byte, reads []read) error {
	if e.Overlap <= 1 || len(reads) == 1 {
		for _, r := range reads {
			if err := e.readInto(ctx, name, values, r); err != nil {
				return err
			}
		}
		return nil
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(e.Overlap)
	for _, r := range reads {
		if running.Err() == nil {
			group.Go(func() error { return e.readInto(running, name, values, r) })
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (e *Env) readInto(ctx context.Context, name string, values [][]byte, r read) error {
	body, err := e.Dest.ReadRange(ctx, name, r.from, r.end-r.from)
	if err != nil {
		return err
	}
	defer body.Close()
	at := r.from
	var last []byte // the copy that ends at that offset, from which one that overlaps it takes its first bytes
	for _, c := range r.copies {
		to := values[c.chunk][c.At : c.At+c.Size]
		rest := to[copy(to, last[int64(len(last))-max(0, at-c.From):]):]
		if len(rest) == 0 {
			continue
		}
		if c.From > at {
			_, err = io.CopyN(io.Discard, body, c.From-at)
		}
		// Unlike io.ReadFull, this tells a file that ends early from a connection that breaks.
		for n := 0; len(rest) > 0 && err == nil; rest = rest[n:] {
			if n, err = body.Read(rest); n == len(rest) {
				err = nil
			}
		}
		if errors.Is(err, io.EOF) {
			return &storage.Error{Op: "read the base", Kind: storage.Missing, Err: err}
		} else if err != nil {
			return err
		}
		at, last = c.From+c.Size, to
	}
	return nil
}
