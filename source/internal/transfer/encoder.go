package transfer

import (
	"crypto/sha256"

	"chunkline/source/chunk"
	"chunkline/source/internal/model"
	"chunkline/source/internal/producer"
)

// encoder produces a generation's chunks, which it is given in order. Every file but a stream goes through it.
// For a delta it replaces each run of chunks that the base has too by a reference, with the help of delta.go.
type encoder struct {
	session  *Session
	transfer *transfer
	entry    *model.Entry
	key      producer.DataKey
	produced bool // at least one record

	base       chunk.Generation
	baseHashes model.Hashes // from the next chunk on
	maxRun     int64        // 0 if no references are sent
	omitted    int64
	run        *run // nil between runs
}

func (s *Session) newEncoder(t *transfer, e *model.Entry) *encoder {
	out := &encoder{session: s, transfer: t, entry: e, key: s.producer.NewDataKey(e.Generation()), omitted: e.Acked.Omitted}
	if e.Base != nil && !t.requestsReceipt {
		out.base = chunk.Generation{Path: e.Path, Created: e.Base.Created, ID: e.Base.ID}
		out.maxRun = s.producer.MaxReference(headers(e), out.base)
	}
	return out
}

// add takes the next chunk, and ownership of its buffer.
func (c *encoder) add(r *chunk.Record, buf producer.Buffer, f *pendingChunk) error {
	if c.entry.Hashed {
		sum := sha256.Sum256(r.Value)
		f.hashes = model.Hashes{First: r.Index, Sums: sum[:]}
	}
	unchanged, err := c.baseHas(r, f.hashes.Sums)
	if err != nil {
		buf.Release()
		c.session.fail(err) // the journal has failed, and not the file
		return err
	}
	f.checkpoint.Omitted = c.omitted
	if unchanged {
		if c.omitted += f.size; !r.Last { // the checkpoint stops short of the last chunk
			f.checkpoint.Omitted = c.omitted
		}
	}
	f.omitted = c.omitted
	if unchanged {
		buf.Release()
		return c.extendRun(r, f)
	}
	// Progress is registered in the file's order, but the chunk is produced before the run that it ends. Waiting
	// for the reference's buffer while holding this one could wait for ever.
	ended := c.endRun()
	c.session.onSend(c.transfer, f)
	c.produce(r, buf, f)
	return c.produceRun(ended)
}

// produce hands a record to the producer, whose acknowledgement goes to onAck.
func (c *encoder) produce(r *chunk.Record, buf producer.Buffer, f *pendingChunk) {
	s, t := c.session, c.transfer
	s.producer.Produce(r, c.key, buf, c.entry.Lane+int32(r.Index/r.Stripe), func(at model.Position) { s.onAck(t, f, at) })
	c.produced = true
}
