package simulation

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/storage"
)

const maxGenerations = 6

// hear is what a sender of deltas does with an event. After a receipt it changes the file
// and sends the difference. If that cannot be used, it sends the file in full.
func (w *world) hear(g *generation, e event.Event) {
	p := w.path(g.Path)
	if !w.deltas || g != p.generations[len(p.generations)-1] {
		return
	}
	switch {
	case e.Type == event.TypeFailed && e.Data.Resendable && g.base != nil:
		w.saw("delta sent again in full")
		full := p.successor(w.changed(g.values, 0))
		w.send(full, 0, w.chunks(full))
	case e.Type == event.TypePublished && w.stormy && len(p.generations) < maxGenerations:
		if w.chance(0.15) { // another sender gets in first
			other := p.successor(w.changed(g.values, 0.5))
			w.send(other, w.between(0, lease), w.chunks(other))
		}
		if w.chance(0.15) {
			w.after(w.between(0, lease), func() { p.altered = true })
		}
		delta := p.successor(nil).provable()
		w.send(delta, w.between(0, lease), w.delta(delta, g))
	}
}

func (p *path) successor(values [][]byte) *generation {
	n := len(p.generations)
	g := &generation{Generation: chunk.Generation{Path: p.name, ID: fmt.Sprintf("%sg%d", p.name, n), Created: origin.Add(time.Duration(n))}, values: values}
	p.generations = append(p.generations, g)
	return g
}

// changed replaces some chunks. Only where a PUT's condition does not matter may the content stay the same.
func (w *world) changed(values [][]byte, share float64) [][]byte {
	values = slices.Clone(values)
	last := len(values) - 1
	for i := range values[:last] {
		switch {
		case !w.chance(share):
		case len(values[i]) == blockSize:
			values[i] = pick(w, blocks[:]...).data
		default:
			values[i] = fmt.Appendf(nil, "%08x", w.rng.Uint32())
		}
	}
	if w.landing != atOnce || w.chance(share) {
		values[last] = fmt.Appendf(nil, "%07x", w.rng.Uint32()>>4)
	}
	return values
}

// references replaces the chunks that the base has too, a stripe at most by one record.
func references(records []chunk.Record, base *generation) (delta []chunk.Record) {
	size := records[len(records)-1].Size
	for i, r := range records {
		if len(r.Value) == 0 || i >= len(base.values) || !bytes.Equal(r.Value, base.values[i]) {
			delta = append(delta, r)
			continue
		}
		if i%2 == 0 || delta[len(delta)-1].Base == nil {
			delta = append(delta, chunk.Record{File: r.File, Index: r.Index, Base: &base.Generation, BaseSecret: base.secret})
		}
		run, sum := &delta[len(delta)-1], sha256.Sum256(r.Value)
		run.Value = append(run.Value, sum[:]...)
		run.Size, run.CRC, run.Last, run.FileCRC = size, chunk.Checksum(run.Value), r.Last, r.FileCRC
	}
	return delta
}

// ReadRange reads whatever is at the path by now.
func (d bucket) ReadRange(ctx context.Context, name string, offset, size int64) (io.ReadCloser, error) {
	var pieces []io.Reader
	if err := d.askStore(ctx, func() error {
		p := d.pathOf(name)
		switch kept := d.store.kept[name]; {
		case kept != nil:
			d.saw("base read at its kept name")
			pieces = readers(kept.values, offset)
			return nil
		case name != p.name:
			return failure(storage.Missing, "no such key")
		case p.own != nil:
			pieces = readers(p.own.values, offset)
			return nil
		case p.object == nil:
			return failure(storage.Missing, "no such key")
		case p.altered:
			d.saw("base altered")
			pieces = append(pieces, bytes.NewReader([]byte("!")))
		}
		pieces = append(pieces, readers(p.generation(p.object.Generation.ID).values, offset)...)
		return nil
	}); err != nil {
		return nil, err
	}
	return io.NopCloser(io.LimitReader(io.MultiReader(pieces...), size)), nil
}

func readers(values [][]byte, offset int64) (pieces []io.Reader) {
	for _, value := range values {
		skip := min(offset, int64(len(value)))
		pieces, offset = append(pieces, bytes.NewReader(value[skip:])), offset-skip
	}
	return pieces
}
