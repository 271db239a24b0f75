package match

import (
	"math/bits"

	"chunkline/source/chunk"
)

// filterBits for each block make the filter turn away all but a few in a hundred of the sums that the base lacks.
const filterBits = 32

// index finds a base's whole blocks by their sums.
type index struct {
	Signature
	blocks int64
	slots  []uint32 // a hash table of block numbers plus one, with linear probing
	filter []uint64 // a bit for each sum, which is small enough to stay in the processor's cache

	// enter and leave are what a byte changes in the sum of a block as the block rolls over it.
	enter, leave [256]uint64
}

func newIndex(base Signature) *index {
	x := &index{Signature: base, blocks: base.Size / base.Block}
	size := 1 << bits.Len64(uint64(x.blocks+x.blocks/4+1))
	x.slots, x.filter = make([]uint32, size), make([]uint64, size*filterBits/64)
	for first, end := int64(0), int64(0); first < x.blocks; first = end {
		sum := x.sum(first)
		end += x.run(first, x.blocks)
		// Of equal blocks, such as zeros, it keeps the start of the longest run, so that a copy can go on for long.
		if slot := x.slot(sum); *slot == 0 || x.run(int64(*slot-1), end-first) < end-first {
			*slot = uint32(first + 1)
		}
		word, bit := x.filterBit(sum)
		*word |= bit
	}

	// A CRC is linear but for a constant, which depends on the length. That is the CRC of as many zeros.
	var zeros, shifted chunk.Sum
	piece := chunk.Checksum(make([]byte, minBlock))
	for range base.Block / minBlock {
		zeros.Add(piece, minBlock)
	}
	zero := chunk.Checksum([]byte{0})
	for b := range x.enter {
		x.enter[b] = chunk.Checksum([]byte{byte(b)}) ^ zero
	}
	constant := zeros.CRC ^ zeros.CRC>>8 ^ x.enter[byte(zeros.CRC)]
	for b := range x.leave {
		shifted.CRC = x.enter[b]
		shifted.Add(constant, base.Block)
		x.leave[b] = shifted.CRC
	}
	return x
}

// run counts the equal blocks from first on, up to a limit.
func (x *index) run(first, limit int64) (n int64) {
	for n < limit && first+n < x.blocks && x.sum(first+n) == x.sum(first) {
		n++
	}
	return n
}

// slot returns the slot that has a sum, or the empty one that it would take.
func (x *index) slot(sum uint64) *uint32 {
	for i := sum; ; i++ {
		if slot := &x.slots[i&uint64(len(x.slots)-1)]; *slot == 0 || x.sum(int64(*slot-1)) == sum {
			return slot
		}
	}
}

func (x *index) filterBit(sum uint64) (word *uint64, bit uint64) {
	return &x.filter[sum>>32&uint64(len(x.filter)-1)], 1 << (sum & 63)
}

// roll moves a block along data, a byte at a time, until the base has it. sum is that of the block at offset 0, which
// is not tried. It returns the offset, or 0 if there is none.
func (x *index) roll(data []byte, sum uint64) (offset int64, _ uint64) {
	entering := data[x.Block:]
	for i, leaving := range data[:len(entering)] {
		sum = sum>>8 ^ x.leave[leaving] ^ x.enter[byte(sum)^entering[i]]
		if word, bit := x.filterBit(sum); *word&bit != 0 && *x.slot(sum) != 0 {
			return int64(i + 1), sum
		}
	}
	return 0, 0
}
