package tasks

import (
	"context"
	"io"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// Of two files, the one that the other begins with need not be kept. They are compared by their CRCs, and only
// where one would otherwise be kept. Whatever cannot be read counts as different.

// contains reports whether the generation being merged begins with all of the file at its path.
func (t *task) contains(ctx context.Context, old *storage.Object) bool {
	crc, known := t.prefixCRC(ctx, old.Size)
	if !known {
		return false
	}
	if old.CRC != nil && !old.Altered {
		return *old.CRC == crc
	}
	read, err := t.checksum(ctx, old.Size)
	return err == nil && read == crc
}

// isWithin reports whether the path holds the given generation, and that begins with all of the one being merged.
func (t *task) isWithin(ctx context.Context, current *wire.Key) bool {
	f := t.spec.File
	holds := func() *storage.Object {
		object, err := t.stat(ctx)
		if found := describe(object); err != nil || found.GetKey() == nil || found.Altered || found.Key.Compare(current) != 0 {
			return nil
		}
		return object
	}
	switch object := holds(); {
	case object == nil || object.Size < f.GetSize():
		return false
	case f.GetSize() == 0:
		return true
	case object.Size == f.GetSize() && object.CRC != nil:
		return *object.CRC == f.End.Crc
	}
	crc, err := t.checksum(ctx, f.GetSize())
	return err == nil && crc == f.End.Crc && holds() != nil
}

// prefixCRC returns the CRC of the first size bytes of the generation being merged.
func (t *task) prefixCRC(ctx context.Context, size int64) (crc uint64, known bool) {
	f, prefix := t.spec.File, t.spec.Merge.Prefix
	var sum chunk.Sum
	add := func(r io.Reader) {
		if more, err := storage.Copy(ctx, io.Discard, io.LimitReader(r, size-sum.Size)); err == nil {
			sum.Add(more.CRC, more.Size)
		}
	}
	segments := &segmentReader{ctx: ctx, staging: t.Staging}
	defer segments.closePiece()
	switch {
	case size >= f.GetSize():
		return f.End.Crc, size == f.GetSize()
	case t.inMemory != nil:
		add(t.inMemory.Content())
	case size != prefix.GetSize() || prefix == nil: // the ledger did not know the file at the path
		if first := t.spec.Merge.Parts[0]; len(first.Pieces) > 0 && size <= first.Size {
			add(segments.content(first))
		}
	default:
		sum = chunk.Sum{CRC: prefix.Crc, Size: size - size%f.ChunkSize}
		if prefix.Piece != nil {
			add(segments.content(&wire.PartPlan{Pieces: []*wire.Piece{prefix.Piece}}))
		} else if sum.Size < size {
			value := t.rereadChunk(ctx, prefix.Origin, size/f.ChunkSize)
			value = value[:min(int64(len(value)), size-sum.Size)]
			sum.Add(chunk.Checksum(value), int64(len(value)))
		}
	}
	return sum.CRC, sum.Size == size
}

// rereadChunk returns a chunk that went into a part, which cannot be read back, or nil if Kafka does not yield it.
func (t *task) rereadChunk(ctx context.Context, origin *wire.Origin, index int64) (value []byte) {
	for !t.rereads.comparing.CompareAndSwap(false, true) {
		if t.Sleep(ctx, job.Tick) != nil {
			return nil
		}
	}
	defer t.rereads.comparing.Store(false)
	generation := t.spec.File.Key.Generation()
	if err := t.Kafka.Reread(ctx, origin, func(r record.Record) bool {
		switch c := r.Chunk; {
		case c == nil || c.Path != generation.Path || c.Compare(generation) != 0:
		case c.Base == nil && c.Index == index:
			value = c.Value
		case c.IsRecipe() && c.Index <= index && index < c.Index+c.Count:
			if chunks, err := t.Resolve(ctx, c, index, 1); err == nil {
				value = chunks[0].Value
			}
		}
		return value == nil
	}); err != nil {
		return nil
	}
	return value
}
