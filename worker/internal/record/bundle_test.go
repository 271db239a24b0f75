package record

import (
	"testing"

	"chunkline/source/chunk"
)

func TestARepeatedLastChunkKeepsItsOffset(t *testing.T) {
	last := &chunk.Record{Value: []byte("x"), CRC: chunk.Checksum([]byte("x")), Last: true}
	var b Bundle
	extents := b.Add([]Located{{Record: Record{Offset: 16, Chunk: last}}, {Record: Record{Offset: 17, Chunk: last}}})
	if len(extents) != 1 || b.Size != 1 || extents[0].Origin.First != 16 || extents[0].Origin.Last != 17 {
		t.Errorf("got %v in %d bytes, want one chunk from the offsets 16 and 17", extents, b.Size)
	}
}
