package wire

import (
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// Ranges is a set of chunk indexes or offsets, held as the rising boundaries of its runs:
// first, end, first, end and so on, with each end excluded.
type Ranges []int64

// With returns the set with [first, end) added. It may reuse r's memory.
func (r Ranges) With(first, end int64) Ranges { return r.set(first, end, 0) }

// Without returns the set with [first, end) removed. It may reuse r's memory.
func (r Ranges) Without(first, end int64) Ranges { return r.set(first, end, 1) }

// set replaces the boundaries within [first, end]. An edge of the run becomes
// a boundary where the number of boundaries before it has the given parity.
func (r Ranges) set(first, end int64, parity int) Ranges {
	if first >= end {
		return r
	}
	i, j := r.upTo(first-1), r.upTo(end)
	edges := make([]int64, 0, 2)
	if i%2 == parity {
		edges = append(edges, first)
	}
	if j%2 == parity {
		edges = append(edges, end)
	}
	return slices.Replace(r, i, j, edges...)
}

// upTo counts the boundaries at or below index.
func (r Ranges) upTo(index int64) int {
	return sort.Search(len(r), func(i int) bool { return r[i] > index })
}

// Covers reports whether all of [first, end), which is not empty, is in the set.
func (r Ranges) Covers(first, end int64) bool {
	i := r.upTo(first)
	return i%2 == 1 && i < len(r) && r[i] >= end
}

// Has reports whether index is in the set.
func (r Ranges) Has(index int64) bool { return r.Covers(index, index+1) }

// Touches reports whether any of [first, end) is in the set.
func (r Ranges) Touches(first, end int64) bool {
	i := r.upTo(first)
	return i%2 == 1 || i < len(r) && r[i] < end
}

// Gaps returns what of [first, end) is not in the set.
func (r Ranges) Gaps(first, end int64) Ranges {
	gaps := Ranges(nil).With(first, end)
	for i := r.upTo(first) &^ 1; i+1 < len(r) && r[i] < end; i += 2 {
		gaps = gaps.Without(r[i], r[i+1])
	}
	return gaps
}

// Minus returns a new set of the indexes that are in r and not in other.
func (r Ranges) Minus(other Ranges) Ranges {
	var rest Ranges
	for first, end := range r.Runs() {
		rest = append(rest, other.Gaps(first, end)...)
	}
	return rest
}

// Union returns the set with all of other added. It may reuse r's memory.
func (r Ranges) Union(other Ranges) Ranges {
	for first, end := range other.Runs() {
		r = r.With(first, end)
	}
	return r
}

// Intersect returns a new set of the indexes that are in both.
func (r Ranges) Intersect(other Ranges) Ranges { return r.Minus(r.Minus(other)) }

// Valid reports whether r is the rising boundaries of whole runs.
func (r Ranges) Valid() bool {
	for i, boundary := range r {
		if boundary < 0 || i > 0 && boundary <= r[i-1] {
			return false
		}
	}
	return len(r)%2 == 0
}

// Runs yields each run's first index and its end.
func (r Ranges) Runs() iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		for i := 0; i+1 < len(r) && yield(r[i], r[i+1]); i += 2 {
		}
	}
}

// Count returns the number of indexes in the set.
func (r Ranges) Count() int64 {
	var n int64
	for first, end := range r.Runs() {
		n += end - first
	}
	return n
}

// End returns the index after the highest in the set, or 0.
func (r Ranges) End() int64 {
	if len(r) == 0 {
		return 0
	}
	return r[len(r)-1]
}

// Head returns a copy of the first n runs.
func (r Ranges) Head(n int) Ranges { return slices.Clone(r[:min(len(r), 2*n)]) }

// List gives the runs for people, as in "2, 5-9".
func (r Ranges) List() string {
	var runs []string
	for first, end := range r.Runs() {
		run := strconv.FormatInt(first, 10)
		if end > first+1 {
			run += "-" + strconv.FormatInt(end-1, 10)
		}
		runs = append(runs, run)
	}
	return strings.Join(runs, ", ")
}

// String lists the first few runs.
func (r Ranges) String() string {
	const shown = 8
	if len(r) > 2*shown {
		return r.Head(shown).List() + ", …"
	}
	return r.List()
}
