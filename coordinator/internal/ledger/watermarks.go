package ledger

import (
	"math"

	"github.com/google/btree"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// offsetIndex orders offsets by partition, each with the path that it belongs to.
//
// The commit watermarks are such an index, of the first offsets of what is unfinished: the live
// generations, and the events and runs that hold offsets. A generation that is being restored
// has been committed before, and holds nothing back.
type offsetIndex struct{ *btree.BTreeG[hold] }

type hold struct {
	topic     string
	partition int32
	offset    int64
	path      string
	count     int64 // not part of the order
}

func newOffsetIndex() offsetIndex {
	return offsetIndex{btree.NewG(degree, func(a, b hold) bool {
		switch {
		case a.topic != b.topic:
			return a.topic < b.topic
		case a.partition != b.partition:
			return a.partition < b.partition
		case a.offset != b.offset:
			return a.offset < b.offset
		}
		return a.path < b.path
	})}
}

// change adds holds on origins, or with a sign of -1 takes them away.
func (x offsetIndex) change(path string, origins []*wire.Origin, sign int64) {
	for _, o := range origins {
		x.add(hold{topic: o.Topic, partition: o.Partition, offset: o.First, path: path, count: sign})
	}
}

// changeOffset is change for one offset, which may be nil.
func (x offsetIndex) changeOffset(path string, o *wire.Offset, sign int64) {
	if o != nil {
		x.add(hold{topic: o.Topic, partition: o.Partition, offset: o.Offset, path: path, count: sign})
	}
}

func (x offsetIndex) add(h hold) {
	var known hold
	if h.count > 0 {
		known, _ = x.ReplaceOrInsert(h)
	} else {
		known, _ = x.Delete(h)
	}
	// Only a hold that was already counted needs a second write.
	if h.count += known.count; known.count > 0 && h.count > 0 {
		x.ReplaceOrInsert(h)
	}
}

// upTo visits the paths that have an offset of the partition which is at most the given one.
func (x offsetIndex) upTo(topic string, partition int32, offset int64, visit func(path string)) {
	x.AscendGreaterOrEqual(hold{topic: topic, partition: partition, offset: math.MinInt64}, func(h hold) bool {
		within := h.topic == topic && h.partition == partition && h.offset <= offset
		if within {
			visit(h.path)
		}
		return within
	})
}

// lowest returns the commit watermark of each partition that has one.
func (x offsetIndex) lowest() (watermarks []*wire.Watermark) {
	for h, found := x.Min(); found; {
		watermarks = append(watermarks, &wire.Watermark{Topic: h.topic, Partition: h.partition, Offset: h.offset, Path: h.path})
		found = false
		x.AscendGreaterOrEqual(hold{topic: h.topic, partition: h.partition, offset: math.MaxInt64}, func(next hold) bool {
			if next.topic != h.topic || next.partition != h.partition {
				h, found = next, true
			}
			return !found
		})
	}
	return watermarks
}

// unfinishedOrigins returns where a path's live generations begin in each partition. A chain
// of deltas may have thousands of them, which this keeps out of the index.
func unfinishedOrigins(p *state.Path) (origins []*wire.Origin) {
	for _, g := range p.Generations {
		if g.Live() && !g.Published {
			for _, o := range g.Origins {
				origins = widen(origins, o)
			}
		}
	}
	return origins
}
