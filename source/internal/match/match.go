package match

import "chunkline/source/chunk"

// Rolling is a hundred times slower than summing a block in place. But rolling over one block's length tries every
// alignment, so a long stretch that the base has is found wherever in it that is done. The longer nothing has matched,
// the more blocks are only summed in place: an eighth as many as were missed, up to maxSkip. A match is thus found
// late by at most an eighth of the new bytes before it.
const (
	skipShare = 8
	maxSkip   = 63
)

// Matcher finds a base's blocks in the bytes that are added to it.
type Matcher struct {
	base   *index
	at     int64  // the offset up to which the file is decided
	rest   []byte // the bytes from there on, which are less than two blocks
	shift  int64  // of the last copy: its offset in the base, less that in the file
	missed int64  // blocks since then
	rollAt int64  // the value of missed at which to roll again
}

// NewMatcher returns a matcher for a file's bytes from an offset on. base must be Usable.
func NewMatcher(base Signature, offset int64) *Matcher {
	return &Matcher{base: newIndex(base), at: offset}
}

// Decided returns the offset below which there will be no further copies.
func (m *Matcher) Decided() int64 { return m.at }

// Missing reports whether nothing has matched for so long that the bytes beyond Decided are not worth waiting for.
func (m *Matcher) Missing() bool { return m.missed > maxSkip }

// Add takes the file's next bytes, which with last are its final ones. It appends the copies that it finds, whose At
// is an offset in the file. Only the bytes at the seams between calls are copied.
func (m *Matcher) Add(copies []chunk.Copy, data []byte, last bool) []chunk.Copy {
	if held := len(m.rest); held > 0 {
		seam := min(len(data), int(2*m.base.Block))
		m.rest = append(m.rest, data[:seam]...)
		if seam == len(data) {
			data = m.rest
		} else {
			var left []byte
			copies, left = m.scan(copies, m.rest, false)
			data = data[seam-len(left):]
		}
	}
	copies, data = m.scan(copies, data, last)
	m.rest = append(m.rest[:0], data...)
	return copies
}

// scan decides data, which begins at m.at, and returns what it has to leave until more is known.
func (m *Matcher) scan(copies []chunk.Copy, data []byte, last bool) (_ []chunk.Copy, left []byte) {
	for ahead := 2 * m.base.Block; int64(len(data)) >= ahead || last && len(data) > 0; {
		c := m.next(data[:min(int64(len(data)), ahead-1)])
		used := c.At + c.Size
		if c.At += m.at; c.Size > 0 {
			m.shift, m.missed, m.rollAt = c.From-c.At, 0, 0
			copies = extend(copies, c)
		} else {
			m.missed++
		}
		m.at, data = m.at+used, data[used:]
	}
	return copies, data
}

// next returns the first copy that begins within a block of data's start. Without one, At is how many bytes it has tried.
func (m *Matcher) next(data []byte) chunk.Copy {
	base, length := m.base, int64(len(data))
	tail := chunk.Copy{From: base.blocks * base.Block, Size: base.Size % base.Block}
	isTail := func(at int64) bool {
		return tail.Size > 0 && at >= 0 && at+tail.Size <= length && chunk.Checksum(data[at:at+tail.Size]) == base.sum(base.blocks)
	}
	if m.at+m.shift == tail.From && isTail(0) { // as in a file that was appended to
		return tail
	}
	if length < base.Block {
		if tail.At = length - tail.Size; isTail(tail.At) {
			return tail
		}
		return chunk.Copy{At: length}
	}
	at, sum := int64(0), chunk.Checksum(data[:base.Block])
	if *base.slot(sum) == 0 {
		if m.missed >= m.rollAt {
			m.rollAt = m.missed + 1 + min(m.missed/skipShare, maxSkip)
			at, sum = base.roll(data, sum)
		}
		if at == 0 {
			return chunk.Copy{At: base.Block}
		}
	}
	// Of equal blocks, the best is the one that continues the last copy.
	from := m.at + at + m.shift
	if from%base.Block != 0 || from >= tail.From || base.sum(from/base.Block) != sum {
		from = int64(*base.slot(sum)-1) * base.Block
	}
	return chunk.Copy{At: at, From: from, Size: base.Block}
}

func extend(copies []chunk.Copy, c chunk.Copy) []chunk.Copy {
	if n := len(copies); n > 0 {
		if last := &copies[n-1]; last.At+last.Size == c.At && last.From+last.Size == c.From {
			last.Size += c.Size
			return copies
		}
	}
	return append(copies, c)
}
