package producer

import (
	"crypto/sha256"
	"fmt"
	"time"

	"chunkline/source/chunk"
)

const (
	// framing is the most that Kafka's encoding adds to a batch of one record:
	// 65 bytes for the batch and 32 for the record's own fields.
	framing       = 65 + 32
	headerFraming = 4 // two lengths

	// Rounding down to a page aligns reads, and gives nearly all files on a
	// topic the same chunk size whatever their names.
	page      = 4 << 10
	roundFrom = 16 * page

	// maxAutoChunk bounds a chunk size that the user did not set, since workers hold whole chunks in memory.
	maxAutoChunk       = 8 << 20
	autoChunksInBudget = 16 // an automatic chunk size lets the budget hold this many chunks

	// spreadChunk is the chunk size over several connections. It lets the default budget keep 64 connections busy,
	// and a file's last chunk cross in three round trips.
	spreadChunk = 256 << 10
	// spreadChunks bounds the number of such chunks in a file, since the ledger keeps a checksum for each.
	spreadChunks = 1 << 18

	// MinChunks is how many chunks of any size the memory budget must hold.
	MinChunks = 4
)

// ChunkSize returns the chunk size for a new generation of f.
func (p *Producer) ChunkSize(f chunk.File) (int64, error) {
	room := p.batchLimit - p.overhead(f)
	switch {
	case p.cfg.ChunkSize > room || room < 1:
		return 0, p.tooLarge(max(p.cfg.ChunkSize, 1), p.overhead(f))
	case p.cfg.ChunkSize > 0:
		return p.cfg.ChunkSize, nil
	}
	size := min(room, p.cfg.largestChunk())
	if p.alwaysSpread {
		size = p.cfg.spreadChunk(size, f.Size)
	}
	if size >= roundFrom {
		size -= size % page
	}
	return size, nil
}

// Fits reports whether chunks of f.ChunkSize, chosen earlier, can still be sent.
func (p *Producer) Fits(f chunk.File) bool {
	return f.ChunkSize+p.overhead(f) <= p.batchLimit && f.ChunkSize <= p.cfg.Memory/MinChunks
}

// Refit returns the chunk size for a generation that goes again with more headers. That is its own, if it still fits.
func (p *Producer) Refit(f chunk.File, isMarker bool) (int64, error) {
	overhead := p.overhead(f)
	if isMarker {
		overhead = p.markerOverhead(f)
	}
	room := min(p.batchLimit-overhead, p.cfg.Memory/MinChunks)
	switch {
	case min(f.ChunkSize, f.Size) <= room:
		return f.ChunkSize, nil
	case room < 1:
		return 0, p.tooLarge(1, overhead)
	}
	return room, nil
}

// MaxRecipe returns the most bytes that the value of a recipe of f can have.
func (p *Producer) MaxRecipe(f chunk.File, base chunk.Generation) int64 {
	r := widest(f)
	base.Created = r.Created
	r.Base, r.BaseSecret, r.Count = &base, make(chunk.Secret, chunk.SecretSize), chunk.MaxReference
	return min(p.batchLimit-p.sealedSize(r), chunk.MaxRecipe(f.ChunkSize))
}

func (p *Producer) tooLarge(size, overhead int64) error {
	limit := fmt.Sprintf("its %s is %d", limitKey, p.Topic.Limit)
	if p.Topic.Assumed {
		limit = fmt.Sprintf("its %s may not be read, and is taken to be %d", limitKey, p.Topic.Limit)
	}
	return fmt.Errorf("a chunk of %d bytes with %d bytes of headers does not fit topic %q: %s", size, overhead, p.Topic.Name, limit)
}

func (c Config) largestChunk() int64 {
	if c.ChunkSize > 0 {
		return c.ChunkSize
	}
	return min(c.Memory/autoChunksInBudget, maxAutoChunk)
}

// spreadChunk returns what a chunk size becomes over several connections.
func (c Config) spreadChunk(size, fileSize int64) int64 {
	if c.ChunkSize > 0 {
		return size
	}
	return min(size, max(spreadChunk, fileSize/spreadChunks))
}

// batchLimit returns the size of the largest record batch to build.
func (c Config) batchLimit(topic Topic) int64 {
	const anyHeaders = 8 << 10
	limit := c.largestChunk() + anyHeaders + c.Envelope.overhead()
	// Under a limit that is only assumed, a small chunk size must also keep
	// batches of small files small, or it could not get past a lower one.
	if !topic.Assumed {
		limit = max(limit, defaultLimit)
	}
	return min(limit, topic.Limit)
}

// overhead returns the most that a batch holding one chunk of f is larger than
// the chunk.
func (p *Producer) overhead(f chunk.File) int64 { return p.sealedSize(widest(f)) }

// sealedSize is at least what r adds to a batch once it is encrypted and signed.
func (p *Producer) sealedSize(r chunk.Record) int64 {
	return encodedSize(kafkaRecord(&r)) + p.cfg.Envelope.overhead()
}

// widest returns a last chunk of f without a value, whose numbers and creation time are at their widest.
func widest(f chunk.File) chunk.Record {
	f.ChunkSize, f.Stripe, f.Size = chunk.MaxChunkSize, chunk.MaxFileSize, chunk.MaxFileSize
	f.Created = time.Unix(0, 1)
	return chunk.Record{File: f, Index: chunk.MaxFileSize, Last: true, SHA256: make([]byte, sha256.Size)}
}
