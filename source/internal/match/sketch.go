package match

import (
	"iter"
	"math"
	"slices"

	"chunkline/source/chunk"
)

// A sketch is taken from windows at fixed offsets, each four times as far into the file as the one before, so that
// a file keeps its features when it grows. A window's features are the least and the greatest hash of any 64 bytes in
// it. They outlast scattered changes, and shifts that are small beside the window. Journals store sketches, so a
// change to any of this would hide the bases that they have.
const (
	firstWindow = 4 << 10
	maxWindow   = 128 << 10
	// extreme is how far from 0 a hash may be to count, so that a window of one repeated byte has no features.
	extreme = math.MaxUint64 / 256
)

var gear = func() (table [256]uint64) {
	for b := range table {
		table[b] = chunk.Checksum([]byte{byte(b), 'g'}) * 0x9e3779b97f4a7c15
	}
	return table
}()

// Sketch is a few features of a file's content, of which a file that is much the same has most.
type Sketch []uint64

// Shared counts the features that both sketches have.
func (s Sketch) Shared(other Sketch) (n int) {
	for _, feature := range s {
		if slices.Contains(other, feature) {
			n++
		}
	}
	return n
}

// Windows yields the offset and the length of each stretch of a file that its sketch is taken from.
func Windows(size int64) iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		for at, next := int64(0), int64(firstWindow); at < size; at, next = next, 4*next {
			if !yield(at, min(min(next, size)-at, maxWindow)) {
				return
			}
		}
	}
}

// Sketcher makes a sketch. The zero value is ready for use.
type Sketcher struct {
	windows []window
}

type window struct{ hash, least, greatest uint64 }

// Add takes bytes of the file at an offset. They must come in order, and those outside the Windows may be left out.
func (s *Sketcher) Add(offset int64, data []byte) {
	i := 0
	for at, length := range Windows(offset + int64(len(data))) {
		if i == len(s.windows) {
			s.windows = append(s.windows, window{least: math.MaxUint64})
		}
		if at+length > offset {
			w := s.windows[i]
			for _, b := range data[max(at-offset, 0) : at+length-offset] {
				w.hash = w.hash<<1 + gear[b]
				w.least, w.greatest = min(w.least, w.hash), max(w.greatest, w.hash)
			}
			s.windows[i] = w
		}
		i++
	}
}

// Sketch returns the sketch of what was added.
func (s *Sketcher) Sketch() (features Sketch) {
	for _, w := range s.windows {
		for _, feature := range []uint64{w.least, w.greatest} {
			if (feature < extreme || -feature < extreme) && feature != 0 && feature != math.MaxUint64 && !slices.Contains(features, feature) {
				features = append(features, feature)
			}
		}
	}
	return features
}
