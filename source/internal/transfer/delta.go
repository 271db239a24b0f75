package transfer

import (
	"crypto/sha256"

	"chunkline/source/chunk"
	"chunkline/source/internal/match"
	"chunkline/source/internal/producer"
)

// minSaving is the share of a chunk that its formula must save. A chunk that saves less goes as it is, so a file that
// has only a header in common with its base does not depend on that.
const minSaving = 16

// delta turns a generation's chunks into recipes where its base has their bytes. A block may reach into the next
// chunk, so chunks are held until the matcher is past them. They are held as copies, since waiting for one of the
// producer's buffers while holding another could wait for ever.
type delta struct {
	*encoder
	base    chunk.Generation
	matcher *match.Matcher // nil if the file is a copy of its base
	limit   int64          // of a recipe's value

	copies []chunk.Copy // by their offsets in the file, from the first chunk that is held
	held   []*heldChunk
	spare  [][]byte

	// The recipe that may still grow has the record and the progress of its last chunk.
	recipe   chunk.Record
	progress *pendingChunk
	formulas []byte
	chunks   int64
}

type heldChunk struct {
	record   chunk.Record
	progress *pendingChunk
	sum      chan [sha256.Size]byte // is worked out while the next chunk is read
}

// newDelta returns nil if the chunks have to go as they are. That is also how a delta ends that a release without
// signatures began.
func (c *encoder) newDelta() *delta {
	s, e := c.session, c.entry
	d := &delta{encoder: c, base: chunk.Generation{Path: e.Base.Path, Created: e.Base.Created, ID: e.Base.ID}}
	if d.limit = s.producer.MaxRecipe(headers(e), d.base); e.Base.Same {
		return d
	}
	stored, err := s.cfg.Journal.Signature(c.ctx, e.Base.Path, e.Base.ID)
	if err != nil {
		s.fail(err) // the journal has failed, and not the file
		return nil
	}
	sig := match.Signature{Block: stored.Block, Size: stored.Size, Sums: stored.Sums}
	if !sig.Usable(s.cfg.Producer.Reserved) {
		s.cfg.Producer.Log.Info("sending the file in full, since the journal has no signature of its base that fits --memory", "path", e.Path)
		return nil
	}
	d.matcher = match.NewMatcher(sig, e.Acked.Chunks*e.ChunkSize)
	return d
}

func (d *delta) add(r *chunk.Record, buf producer.Buffer, f *pendingChunk) error {
	decided, missing := (r.Index+1)*r.ChunkSize, false
	if at := r.Index * r.ChunkSize; d.matcher == nil {
		d.copies = append(d.copies, chunk.Copy{At: at, From: at, Size: int64(len(r.Value))})
	} else {
		d.copies = d.matcher.Add(d.copies, r.Value, r.Last)
		decided, missing = d.matcher.Decided(), d.matcher.Missing()
	}
	if missing && len(d.copies)+len(d.held) == 0 && d.chunks == 0 {
		d.count(f, 0)
		d.produce(r, buf, f)
		return nil
	}
	d.hold(r, f)
	buf.Release()
	for len(d.held) > 0 {
		h := d.held[0]
		if end := h.record.Index*r.ChunkSize + h.progress.size; end > decided && !missing {
			return nil
		}
		d.held = d.held[1:]
		if err := d.encode(h); err != nil {
			return err
		}
		d.spare = append(d.spare, h.record.Value[:0])
	}
	if missing {
		return d.endRecipe()
	}
	return nil
}

func (d *delta) hold(r *chunk.Record, f *pendingChunk) {
	h := &heldChunk{record: *r, progress: f, sum: make(chan [sha256.Size]byte, 1)}
	var room []byte
	if n := len(d.spare); n > 0 {
		room, d.spare = d.spare[n-1], d.spare[:n-1]
	}
	value := append(room, r.Value...) //nolint:gocritic // room is only a buffer to reuse
	h.record.Value, d.held = value, append(d.held, h)
	go func() { h.sum <- sha256.Sum256(value) }()
}

// encode adds a chunk to the recipe, or produces it.
func (d *delta) encode(h *heldChunk) error {
	r, f, sum := &h.record, h.progress, <-h.sum
	copies, copied := d.takeCopies(r.Index*r.ChunkSize, f.size)
	size := chunk.FormulaSize(f.size, copies)
	// A resumed generation may have ended while the sender was away, and only a real last chunk makes a pipeline
	// repeat its receipt.
	plain := size > min(d.limit, f.size-f.size/minSaving) || r.Last && d.transfer.resumed
	if plain || int64(len(d.formulas))+size > d.limit {
		if err := d.endRecipe(); err != nil {
			return err
		}
	}
	if plain {
		d.count(f, 0)
		return d.produceCopy(*r, f)
	}
	if d.count(f, copied); d.chunks > 0 {
		f.size += d.progress.size
	}
	d.recipe, d.progress, d.formulas, d.chunks = *r, f, chunk.AppendFormula(d.formulas, r.Value, sum, copies), d.chunks+1
	if r.Last || (r.Index+1)%r.Stripe == 0 || d.chunks == chunk.MaxReference {
		return d.endRecipe()
	}
	return nil
}

// takeCopies returns the parts of the copies that lie in a chunk, by their offsets in it, and drops what ends there.
func (d *delta) takeCopies(offset, size int64) (within []chunk.Copy, copied int64) {
	for ; len(d.copies) > 0 && d.copies[0].At < offset+size; d.copies = d.copies[1:] {
		c := d.copies[0]
		if start, end := max(c.At, offset), min(c.At+c.Size, offset+size); start < end {
			within, copied = append(within, chunk.Copy{At: start - offset, From: c.From + start - c.At, Size: end - start}), copied+end-start
		}
		if c.At+c.Size > offset+size {
			break
		}
	}
	return within, copied
}

// endRecipe produces the recipe, if there is one.
func (d *delta) endRecipe() error {
	if d.chunks == 0 {
		return nil
	}
	r := d.recipe
	r.Base, r.BaseSecret, r.Count = &d.base, d.entry.Base.Secret, d.chunks
	r.Index, r.Value, r.CRC = r.Index-d.chunks+1, d.formulas, chunk.Checksum(d.formulas)
	d.formulas, d.chunks = d.formulas[:0], 0
	return d.produceCopy(r, d.progress)
}

func (d *delta) produceCopy(r chunk.Record, f *pendingChunk) error {
	buf, err := d.session.producer.Buffer(d.ctx, classOf(r.Size), int64(len(r.Value)))
	if err != nil {
		return err
	}
	r.Value = buf.Bytes[:copy(buf.Bytes, r.Value)]
	d.produce(&r, buf, f)
	return nil
}
