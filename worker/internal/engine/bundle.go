package engine

import (
	"net"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

// bundle is chunks laid end to end, to be stored as one object or part.
type bundle struct {
	values [][]byte
	sum    chunk.Sum
}

// sourced is a chunk and where it was read.
type sourced struct {
	Partition
	Record
}

// sourcesOf takes chunks that are sorted by index. Of duplicates it puts those first
// that Kafka still has, since the ledger hears only of the first.
func sourcesOf(chunks []*held) []sourced {
	sources := make([]sourced, len(chunks))
	for i, h := range chunks {
		sources[i] = sourced{h.partition.Partition, h.Record}
		for j := i; j > 0 && !h.truncated && chunks[j-1].truncated && chunks[j-1].Chunk.Index == h.Chunk.Index; j-- {
			sources[j-1], sources[j] = sources[j], sources[j-1]
		}
	}
	return sources
}

// add appends chunks of one generation, sorted by index, and returns the
// extents that say where each came from and where it lies. A duplicate is
// left out; a contradiction is left in, for the ledger to see.
func (b *bundle) add(chunks []sourced) []*wire.Extent {
	var extents []*wire.Extent
	var last *wire.Extent
	for _, s := range chunks {
		c := s.Chunk
		if last != nil && c.Index == last.End()-1 && c.CRC == last.Crcs[len(last.Crcs)-1] {
			continue
		}
		if last == nil || c.Index != last.End() || last.Origin.Topic != s.Topic || last.Origin.Partition != s.Number {
			last = &wire.Extent{First: c.Index, Offset: b.sum.Size, Origin: &wire.Origin{Topic: s.Topic, Partition: s.Number, First: s.Offset}}
			extents = append(extents, last)
		}
		last.Crcs = append(last.Crcs, c.CRC)
		if last.Origin.First = min(last.Origin.First, s.Offset); s.Offset >= last.Origin.Last {
			last.Origin.Last, last.Origin.LeaderEpoch = s.Offset, wireEpoch(s.LeaderEpoch)
		}
		b.values = append(b.values, c.Value)
		b.sum.Add(c.CRC, int64(len(c.Value)))
	}
	return extents
}

// report adds chunks of f, and returns what to tell the ledger of them.
func (b *bundle) report(f *file, chunks []*held) *wire.Report {
	repeated := len(chunks) > 0 && !slices.ContainsFunc(chunks, func(h *held) bool { return !h.reported })
	return &wire.Report{File: f.desc, Replay: f.replay, Repeated: repeated, Extents: b.add(sourcesOf(chunks))}
}

// content returns the bundle's bytes, from the start.
func (b *bundle) content() storage.Content {
	values := net.Buffers(slices.Clone(b.values))
	return storage.Content{Reader: &values, Size: b.sum.Size, CRC: b.sum.CRC}
}
