package match

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"chunkline/source/chunk"
)

const memory = 16 << 20

func random(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func sign(data []byte, size, memory int64, piece int) Signature {
	s := NewSigner(size, memory)
	for p := range slices.Chunk(data, piece) {
		s.Add(p)
	}
	return s.Signature()
}

// find checks the copies that make data out of base, and returns them with the number of bytes that they leave out.
func find(t rapid.TB, base, data []byte, piece int) (copies []chunk.Copy, literal int) {
	t.Helper()
	m := NewMatcher(sign(base, int64(len(base)), memory, piece), 0)
	for p := range slices.Chunk(data, piece) {
		copies = m.Add(copies, p, false)
	}
	if copies = m.Add(copies, nil, true); m.Decided() != int64(len(data)) {
		t.Fatalf("%d of %d bytes are decided", m.Decided(), len(data))
	}
	literal, end := len(data), int64(0)
	for _, c := range copies {
		if c.At < end || !bytes.Equal(data[c.At:c.At+c.Size], base[c.From:c.From+c.Size]) {
			t.Fatalf("%+v overlaps the copy before it, or has other bytes than the base", c)
		}
		literal, end = literal-int(c.Size), c.At+c.Size
	}
	return copies, literal
}

func TestAnEditCostsItsBytesAndTwoBlocks(t *testing.T) {
	pool := random(1, 300_000)
	rapid.Check(t, func(t *rapid.T) {
		base := pool[:rapid.IntRange(1, len(pool)).Draw(t, "size")]
		data, most := slices.Clone(base), 0
		for i := range rapid.IntRange(0, 5).Draw(t, "edits") {
			at := rapid.IntRange(0, len(data)).Draw(t, "at")
			added := random(byte(2+i), rapid.IntRange(0, 40_000).Draw(t, "added"))
			data = slices.Replace(data, at, min(len(data), at+rapid.IntRange(0, 5000).Draw(t, "removed")), added...)
			most += len(added) + len(added)/skipShare + 3*minBlock
		}
		copies, literal := find(t, base, data, rapid.IntRange(1, 10_000).Draw(t, "piece"))
		if literal > most {
			t.Errorf("%d bytes are literal, want at most %d", literal, most)
		}
		if whole, _ := find(t, base, data, 1<<20); !slices.Equal(copies, whole) {
			t.Errorf("in pieces it finds %v, and at once %v", copies, whole)
		}
	})
}

func TestMatchesAreFoundAfterMuchThatIsNew(t *testing.T) {
	base, added := random(1, 5<<20), random(2, 3<<20+1)
	const block = 2 << 10
	if _, literal := find(t, base, slices.Concat(added, base[1<<20:], base[:1<<20]), 100_000); literal > len(added)+(maxSkip+1)*block {
		t.Errorf("%d bytes are literal, of which %d are new", literal, len(added))
	}
	if copies, _ := find(t, base, added, 100_000); len(copies) > 0 {
		t.Errorf("unrelated bytes match: %v", copies)
	}
}

func TestZerosAreCopiedFromTheirLongestRun(t *testing.T) {
	base := slices.Concat(make([]byte, minBlock), random(1, 9*minBlock), make([]byte, 500*minBlock))
	if copies, _ := find(t, base, slices.Concat([]byte("x"), make([]byte, 1000*minBlock)), 4096); len(copies) != 2 {
		t.Errorf("got %d copies, want 2", len(copies))
	}
}

func TestStreamGetsTheSignatureOfAFile(t *testing.T) {
	data := random(1, 17<<20+5)
	for memory, block := range map[int64]int64{memory: 4 << 10, 100_000: 16 << 10} {
		file, stream := sign(data, int64(len(data)), memory, 1<<20), sign(data, chunk.UnknownSize, memory, 77_777)
		if file.Block != block || stream.Block != block || !bytes.Equal(file.Sums, stream.Sums) || !stream.Usable(memory) {
			t.Errorf("a file has blocks of %d bytes and a stream of %d, want %d and the same sums", file.Block, stream.Block, block)
		}
	}
}

func TestLargeSignaturesFitTheirBudget(t *testing.T) {
	for _, size := range []int64{64 << 20, 1 << 30, 100 << 30, 500 << 30} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		sig := NewSigner(size, memory).sig
		sig.Size, sig.Sums = size, random(1, int(size/sig.Block*sumSize))
		m := NewMatcher(sig, 0)
		runtime.ReadMemStats(&after)
		if used := int64(after.TotalAlloc-before.TotalAlloc) + 4*m.base.Block; used > memory || int64(len(sig.Sums)) >= size/1000 || !sig.Usable(memory) {
			t.Errorf("%d bytes take %d of memory, and a signature of %d", size, used, len(sig.Sums))
		}
	}
}

func TestDamagedSignaturesAreNotUsable(t *testing.T) {
	for _, sig := range []Signature{{}, {minBlock, 5000, make([]byte, 39)}, {1 << 40, 5000, make([]byte, 8)}, {minBlock, 1 << 30, make([]byte, 8<<20)}} {
		if sig.Usable(memory) {
			t.Errorf("%d bytes in blocks of %d, with %d bytes of sums, are usable", sig.Size, sig.Block, len(sig.Sums))
		}
	}
}

func sketch(data []byte, piece int) Sketch {
	var s Sketcher
	for at := 0; at < len(data); at += piece {
		s.Add(int64(at), data[at:min(len(data), at+piece)])
	}
	return s.Sketch()
}

func TestSketchesTellRelatedFiles(t *testing.T) {
	base := random(1, 5<<20)
	want := sketch(base, len(base))
	var sampled Sketcher
	for at, length := range Windows(int64(len(base))) {
		sampled.Add(at, base[at:at+length])
	}
	if len(want) != 14 || !slices.Equal(sampled.Sketch(), want) || !slices.Equal(sketch(base, 999), want) {
		t.Errorf("the sketch is %x, and from its windows %x", want, sampled.Sketch())
	}
	if n := want.Shared(sketch(slices.Concat([]byte("a new first line\n"), base, random(2, 1<<20)), 1<<20)); n < 13 {
		t.Errorf("an edited file has %d of the features", n)
	}
	if n, zeros := want.Shared(sketch(random(2, 5<<20), 1<<20)), sketch(make([]byte, 1<<20), 1<<20); n > 0 || len(zeros) > 0 {
		t.Errorf("an unrelated file has %d of the features, and zeros have %x", n, zeros)
	}
}

func BenchmarkSignAndMatch(b *testing.B) {
	base := random(1, 64<<20)
	sig := sign(base, int64(len(base)), memory, 1<<20)
	for name, data := range map[string][]byte{"same": base, "unrelated": random(2, len(base))} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				s, m := NewSigner(sig.Size, memory), NewMatcher(sig, 0)
				for p := range slices.Chunk(data, 1<<20) {
					s.Add(p)
					m.Add(nil, p, false)
				}
			}
		})
	}
}
