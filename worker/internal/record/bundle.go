package record

import (
	"net"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

// MaxBundle bounds the chunks of one bundle, and with that the Raft log entry that reports it.
const MaxBundle = 4096

// Bundle is chunks laid end to end, to be stored as one part, segment or whole file.
type Bundle struct {
	values [][]byte
	chunk.Sum
}

// Located is a record together with the partition that it was read from.
type Located struct {
	Partition
	Record
}

// Add appends chunks of one generation, sorted by index, and returns the extents
// that say where in Kafka each came from and where in the bundle it lies. A duplicate
// is left out. A chunk that contradicts another is left in, for the ledger to see.
func (b *Bundle) Add(chunks []Located) []*wire.Extent {
	var extents []*wire.Extent
	var last *wire.Extent
	for _, r := range chunks {
		c := r.Chunk
		if last != nil && c.Index == last.End()-1 && c.CRC == last.Crcs[len(last.Crcs)-1] {
			// A later copy of a last chunk asks for a receipt, which the ledger tells by its offset.
			if o := last.Origin; c.Last && o.Topic == r.Topic && o.Partition == r.Number && r.Offset > o.Last {
				o.Last, o.LeaderEpoch = r.Offset, WireEpoch(r.LeaderEpoch)
			}
			continue
		}
		if last == nil || c.Index != last.End() || last.Origin.Topic != r.Topic || last.Origin.Partition != r.Number {
			last = &wire.Extent{First: c.Index, Offset: b.Size, Origin: &wire.Origin{Topic: r.Topic, Partition: r.Number, First: r.Offset}}
			extents = append(extents, last)
		}
		last.Crcs = append(last.Crcs, c.CRC)
		if last.Origin.First = min(last.Origin.First, r.Offset); r.Offset >= last.Origin.Last {
			last.Origin.Last, last.Origin.LeaderEpoch = r.Offset, WireEpoch(r.LeaderEpoch)
		}
		b.values = append(b.values, c.Value)
		b.Sum.Add(c.CRC, int64(len(c.Value)))
	}
	return extents
}

// Content returns the bundle's bytes, from the start.
func (b *Bundle) Content() storage.Content {
	values := net.Buffers(slices.Clone(b.values))
	return storage.Content{Reader: &values, Size: b.Size, CRC: b.CRC}
}
