package ledger

import (
	"cmp"
	"math"

	"github.com/google/btree"

	"chunkline/coordinator/api/wire"
)

// floorIndex orders, by partition, the first offsets of what is unfinished: the
// live generations, and the events and runs that hold offsets. A generation that
// is being restored has been committed before, and holds nothing back.
type floorIndex struct{ *btree.BTreeG[hold] }

type hold struct {
	topic     string
	partition int32
	offset    int64
	path      string
	count     int64 // not part of the order
}

func newFloorIndex() floorIndex {
	return floorIndex{btree.NewG(degree, func(a, b hold) bool {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset), cmp.Compare(a.path, b.path)) < 0
	})}
}

// change adds holds on origins, or with a sign of -1 takes them away.
func (x floorIndex) change(path string, origins []*wire.Origin, sign int64) {
	for _, o := range origins {
		h := hold{topic: o.Topic, partition: o.Partition, offset: o.First, path: path}
		known, _ := x.Delete(h)
		if h.count = known.count + sign; h.count > 0 {
			x.ReplaceOrInsert(h)
		}
	}
}

// lowest returns the floor of each partition that has one.
func (x floorIndex) lowest() (floors []*wire.Floor) {
	for h, found := x.Min(); found; {
		floors = append(floors, &wire.Floor{Topic: h.topic, Partition: h.partition, Offset: h.offset, Path: h.path})
		found = false
		x.AscendGreaterOrEqual(hold{topic: h.topic, partition: h.partition, offset: math.MaxInt64}, func(next hold) bool {
			if next.topic != h.topic || next.partition != h.partition {
				h, found = next, true
			}
			return !found
		})
	}
	return floors
}
