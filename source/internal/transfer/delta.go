package transfer

import (
	"bytes"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
)

// minDelta is the size below which a file always goes in full. A reference would save next to nothing, and would
// cost a read at the destination.
const minDelta = 4 << 10

// chooseBase makes e a delta if the path has a generation to refer to. It then has that one's chunk size.
// A marker always goes in full, since it needs a chunk size that leaves room for its offsets.
func (s *Session) chooseBase(e, previous *model.Entry) {
	e.Hashed = s.cfg.Delta && !e.Marker && e.FileVersion.Size >= minDelta
	base := previous.NextBase()
	// A plain reference would give away the secret of an encrypted base.
	if !e.Hashed || base == nil || chunk.Sealed(base.ID) && !chunk.Sealed(e.ID) {
		return
	}
	delta := *e
	delta.Base, delta.ChunkSize = base, base.ChunkSize
	if limit := s.cfg.Producer.ChunkSize; base.ChunkSize < 1 || limit > 0 && base.ChunkSize > limit || !s.producer.Fits(headers(&delta)) {
		s.cfg.Producer.Log.Info("sending the file in full, since the chunks of its last version are too large for --chunk-size, --memory or the topic",
			"path", e.Path, "chunk_size", base.ChunkSize)
		return
	}
	*e = delta
}

// run is a reference that may still grow. Its value is the hashes in progress.
type run struct {
	record   chunk.Record
	progress pendingChunk
}

// baseHas reports whether a chunk with this hash can go as a reference.
func (c *encoder) baseHas(r *chunk.Record, sum []byte) (_ bool, err error) {
	switch {
	case c.maxRun == 0:
		return false, nil
	case r.Last && c.transfer.resumed:
		// The generation may have ended while the sender was away, and only a real last chunk makes a pipeline
		// repeat its receipt.
		return false, nil
	case c.entry.Base.Size > 0 && r.Index*r.ChunkSize >= c.entry.Base.Size:
		return false, nil
	case len(c.baseHashes.Sums) == 0:
		if c.baseHashes, err = c.session.cfg.Journal.Hashes(c.session.ctx, r.Path, c.base.ID, r.Index); err != nil {
			return false, err
		}
	}
	same := bytes.HasPrefix(c.baseHashes.Sums, sum)
	c.baseHashes = c.baseHashes.From(r.Index + 1)
	return same, nil
}

// extendRun adds an unchanged chunk to the run, and produces the run if it can take no more.
func (c *encoder) extendRun(r *chunk.Record, f *pendingChunk) error {
	if c.run == nil {
		c.run = &run{record: *r, progress: *f}
	} else {
		earlier := c.run.progress
		c.run.record, c.run.progress = *r, *f
		c.run.progress.size += earlier.size
		c.run.progress.hashes = model.Hashes{First: earlier.hashes.First, Sums: append(earlier.hashes.Sums, f.hashes.Sums...)}
	}
	if next := r.Index + 1; r.Last || next%r.Stripe == 0 || next-c.run.progress.hashes.First == c.maxRun {
		return c.produceRun(c.endRun())
	}
	return nil
}

// endRun registers the progress of the run, and returns it. It returns nil if there is none.
func (c *encoder) endRun() *run {
	ended := c.run
	if c.run = nil; ended != nil {
		c.session.onSend(c.transfer, &ended.progress)
	}
	return ended
}

func (c *encoder) produceRun(ended *run) error {
	if ended == nil {
		return nil
	}
	r, hashes := &ended.record, ended.progress.hashes
	buf, err := c.session.producer.Buffer(c.session.ctx, classOf(r.Size), int64(len(hashes.Sums)))
	if err != nil {
		return err
	}
	copy(buf.Bytes, hashes.Sums)
	r.Base, r.BaseSecret = &c.base, c.entry.Base.Secret
	r.Index, r.Value, r.CRC = hashes.First, buf.Bytes, chunk.Checksum(buf.Bytes)
	c.produce(r, buf, &ended.progress)
	return nil
}
