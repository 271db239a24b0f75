package transfer

import (
	"context"

	"chunkline/source/chunk"
	"chunkline/source/internal/match"
	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
	"chunkline/source/internal/scan"
)

// resignBuffer is how much a resumed file is read at a time, for the signature of what was sent before.
const resignBuffer = 256 << 10

// encoder produces a generation's chunks, which it is given in order. It makes their signature if the generation can
// become a base, and passes those of a delta through delta.go.
type encoder struct {
	ctx      context.Context
	session  *Session
	transfer *transfer
	entry    *model.Entry
	key      producer.DataKey
	produced bool  // at least one record
	omitted  int64 // bytes that recipes copy from the base

	signer *match.Signer // nil if no signature is made
	delta  *delta        // nil if no recipes are made
}

func (s *Session) newEncoder(ctx context.Context, t *transfer, e *model.Entry) *encoder {
	c := &encoder{ctx: ctx, session: s, transfer: t, entry: e, key: s.producer.NewDataKey(e.Generation()), omitted: e.Acked.Omitted}
	if t.requestsReceipt {
		return c
	}
	if e.Hashed {
		c.signer = match.NewSigner(e.FileVersion.Size, s.cfg.Producer.Reserved)
	}
	if e.Base != nil {
		c.delta = c.newDelta()
	}
	return c
}

// resign adds to the signature what an earlier run has sent.
func (c *encoder) resign(reader *scan.Reader) error {
	sent := c.entry.Acked.Chunks * c.entry.ChunkSize
	if c.signer == nil || sent == 0 {
		return nil
	}
	buffer := make([]byte, resignBuffer)
	for at := int64(0); at < sent && c.ctx.Err() == nil; at += resignBuffer {
		piece := buffer[:min(resignBuffer, sent-at)]
		if err := reader.Fill(piece, at); err != nil {
			return err
		}
		c.signer.Add(piece)
	}
	return context.Cause(c.ctx)
}

// add takes the next chunk, and ownership of its buffer.
func (c *encoder) add(r *chunk.Record, buf producer.Buffer, f *pendingChunk) error {
	if c.signer != nil {
		if c.signer.Add(r.Value); r.Last {
			sig := c.signer.Signature()
			outline := model.Outline{Created: r.Created, Block: sig.Block, Size: sig.Size, Likeness: c.transfer.sample.Likeness}
			f.signature = &model.Signature{Outline: outline, Sums: sig.Sums}
		}
	}
	if c.delta != nil {
		return c.delta.add(r, buf, f)
	}
	c.count(f, 0)
	c.produce(r, buf, f)
	return nil
}

// count notes how many of a chunk's bytes are left out.
func (c *encoder) count(f *pendingChunk, omitted int64) {
	f.checkpoint.Omitted = c.omitted
	if c.omitted += omitted; !f.last { // the checkpoint stops short of the last chunk
		f.checkpoint.Omitted = c.omitted
	}
	f.omitted = c.omitted
}

// produce hands a record to the producer. A stream has no progress to journal.
func (c *encoder) produce(r *chunk.Record, buf producer.Buffer, f *pendingChunk) {
	s, t := c.session, c.transfer
	acked := func(model.Position) { s.cfg.Advance(f.size) }
	if c.entry.FileVersion.Size != chunk.UnknownSize {
		s.onSend(t, f)
		acked = func(at model.Position) { s.onAck(t, f, at) }
	}
	s.producer.Produce(r, c.key, buf, c.entry.Lane+int32(r.Index/r.Stripe), acked)
	c.produced = true
}
