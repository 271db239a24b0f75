package ledger

import (
	"math"

	"github.com/google/btree"

	"chunkline/coordinator/api/wire"
)

// watermarkIndex orders, by partition, the first offsets of what is unfinished: the
// live generations, and the events and runs that hold offsets. A generation that
// is being restored has been committed before, and holds nothing back.
type watermarkIndex struct{ *btree.BTreeG[hold] }

type hold struct {
	topic     string
	partition int32
	offset    int64
	path      string
	count     int64 // not part of the order
}

func newWatermarkIndex() watermarkIndex {
	return watermarkIndex{btree.NewG(degree, func(a, b hold) bool {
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
func (x watermarkIndex) change(path string, origins []*wire.Origin, sign int64) {
	for _, o := range origins {
		h := hold{topic: o.Topic, partition: o.Partition, offset: o.First, path: path, count: sign}
		var known hold
		if sign > 0 {
			known, _ = x.ReplaceOrInsert(h)
		} else {
			known, _ = x.Delete(h)
		}
		// Only a hold that was already counted needs a second write.
		if h.count += known.count; known.count > 0 && h.count > 0 {
			x.ReplaceOrInsert(h)
		}
	}
}

// lowest returns the commit watermark of each partition that has one.
func (x watermarkIndex) lowest() (watermarks []*wire.Floor) {
	for h, found := x.Min(); found; {
		watermarks = append(watermarks, &wire.Floor{Topic: h.topic, Partition: h.partition, Offset: h.offset, Path: h.path})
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
