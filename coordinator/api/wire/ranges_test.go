package wire_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"chunkline/coordinator/api/wire"
)

func TestRangesAgreeWithAPlainSet(t *testing.T) {
	const size = 24
	rapid.Check(t, func(t *rapid.T) {
		var ranges wire.Ranges
		var set [size]bool
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			first := rapid.Int64Range(0, size-1).Draw(t, "first")
			end := rapid.Int64Range(first+1, size).Draw(t, "end")
			gaps, all := ranges.Gaps(first, end), wire.Ranges{0, size}
			if ranges.Covers(first, end) == slices.Contains(set[first:end], false) || ranges.Touches(first, end) != slices.Contains(set[first:end], true) {
				t.Fatalf("%v is wrong about [%d, %d)", []int64(ranges), first, end)
			}
			for i := range int64(size) {
				if ranges.Has(i) != set[i] || gaps.Has(i) != (i >= first && i < end && !set[i]) || all.Minus(ranges).Has(i) == set[i] {
					t.Fatalf("%v is wrong about %d", []int64(ranges), i)
				}
			}

			add := rapid.Bool().Draw(t, "add")
			if add {
				ranges = ranges.With(first, end)
			} else {
				ranges = ranges.Without(first, end)
			}
			for i := first; i < end; i++ {
				set[i] = add
			}
			if !slices.IsSorted(ranges) || len(slices.Compact(slices.Clone(ranges))) != len(ranges) || len(ranges)%2 != 0 {
				t.Fatalf("%v is not in its one form", []int64(ranges))
			}
		}
	})
}

func TestRangesAsText(t *testing.T) {
	if got := (wire.Ranges{2, 3, 5, 10}).String(); got != "2, 5-9" {
		t.Errorf("got %q", got)
	}
}

func TestSegmentName(t *testing.T) {
	name := (&wire.Terms{Epoch: "e", Round: 7}).SegmentName("host-a", 3)
	epoch, round, ok := wire.ParseSegmentName(name)
	if name != "s1.e.7.host-a.3" || epoch != "e" || round != 7 || !ok {
		t.Errorf("%q reads as %q, %d, %t", name, epoch, round, ok)
	}
	for _, other := range []string{"notes.txt", "s2.e.7.w.1", "s1.e.x.w.1"} {
		if _, _, ok := wire.ParseSegmentName(other); ok {
			t.Errorf("%q is taken for a segment, and could be swept", other)
		}
	}
}
