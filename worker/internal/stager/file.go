package stager

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/worker/internal/record"
)

type fileKey struct {
	chunk.Generation // Created is in UTC, so equal instants are equal keys
	resend           int64
	replay           bool
}

// file is a generation that has pending chunks. It is forgotten as soon as it has
// none, so the stager never acts on a view of the ledger that is long out of date.
type file struct {
	fileKey
	desc *wire.File // replaced, never changed: jobs share it
	view *wire.View // nil until the ledger has answered

	// waiting is sorted by index. Duplicates of a chunk lie side by side.
	waiting      []*pending
	pendingCount int // in waiting or anywhere else
	// spilled is the chunks that have gone to the segment queue.
	spilled wire.Ranges
	// retryUploadAt is when to try again to create its upload.
	retryUploadAt time.Time

	awaitingView bool // a job is asking the ledger about it
	segmentsOnly bool // it can no longer be merged from memory, or staged in parts
	queued       bool
	forgotten    bool
}

// fileTable is the files that have pending chunks.
type fileTable struct {
	byKey map[fileKey]*file
	byAge []*file // oldest first; may hold some that are forgotten
	queue []*file // those to plan
	// scanned is when all of them were last queued, so that their timers are checked.
	scanned time.Time
}

func (t *fileTable) enqueue(f *file) {
	if !f.queued && !f.forgotten {
		f.queued = true
		t.queue = append(t.queue, f)
	}
}

// addChunk adds a chunk to its file, unless it contradicts the others. The view is
// nil unless the ledger has already been asked about the file.
func (s *Stager) addChunk(r *pending, view *wire.View) {
	key := fileKey{r.Chunk.Generation, r.Chunk.Resend, r.Offset < r.partition.replayUntil}
	f, described := s.files.byKey[key], r.File()
	if f == nil {
		f = &file{fileKey: key, desc: described}
		s.files.byKey[key] = f
		s.files.byAge = append(s.files.byAge, f)
	}
	desc, err := f.desc.Learn(described)
	if i := f.after(r.Chunk.Index); err == nil && i > 0 {
		if duplicate := f.waiting[i-1].Chunk; duplicate.Index == r.Chunk.Index && duplicate.CRC != r.Chunk.CRC {
			err = errors.New("two different contents")
		}
	}
	if err != nil {
		s.failGeneration(r, fmt.Sprintf("chunk %d: %v", r.Chunk.Index, err), false)
		return
	}
	f.desc, f.view, r.file = desc, cmp.Or(f.view, view), f
	f.pendingCount++
	s.putBack(r)
}

// putBack puts chunks on their files' waiting lists, unless they are abandoned. planFiles takes
// them up at the next Step.
func (s *Stager) putBack(chunks ...*pending) {
	for _, r := range chunks {
		if r.abandoned() {
			s.release(r)
			continue
		}
		f := r.file
		f.waiting = slices.Insert(f.waiting, f.after(r.Chunk.Index), r)
		r.partition.buffered += r.cost
		s.files.enqueue(f)
	}
}

// after returns the position in waiting that follows all chunks up to index.
func (f *file) after(index int64) int {
	return sort.Search(len(f.waiting), func(i int) bool { return f.waiting[i].Chunk.Index > index })
}

// take removes the waiting chunks that match, and returns them.
func (f *file) take(match func(*pending) bool) []*pending {
	taken := extract(&f.waiting, match)
	for _, r := range taken {
		r.partition.buffered -= r.cost
	}
	return taken
}

func anyChunk(*pending) bool { return true }

// takeBundle is take for at most as many chunks as a bundle holds.
func (f *file) takeBundle(match func(*pending) bool) []*pending {
	n := 0
	return f.take(func(r *pending) bool {
		if n == record.MaxBundle || !match(r) {
			return false
		}
		n++
		return true
	})
}

// takeUnneeded is takeBundle for chunks that need no storing. A report has only one copy of a chunk,
// and a later copy of the last chunk may be a sender's request for its receipt. So the latest one
// of each partition stays for a report of its own.
func (f *file) takeUnneeded() []*pending {
	latest, first := map[*partition]*pending{}, true
	for _, r := range f.waiting {
		if r.Chunk.Last {
			latest[r.partition] = r
		}
	}
	return f.takeBundle(func(r *pending) bool {
		take := !r.Chunk.Last || first || latest[r.partition] != r
		first = first && !r.Chunk.Last
		return take
	})
}

// whole reports whether f is a file of one stripe or less whose chunks all wait here.
func (f *file) whole() bool {
	d, stripe := f.desc, f.view.GetStripe()
	if stripe == 0 {
		stripe = d.LegalStripe()
	}
	return !f.segmentsOnly && d.End != nil && d.End.Chunks <= record.MaxBundle && d.GetSize() <= stripe*d.ChunkSize &&
		exactly(f.waiting, 0, d.End.Chunks)
}

// stripe is the waiting chunks of one stripe.
type stripe struct {
	file       *file
	number     int64 // from 0
	first, end int64 // the chunks that it should have
	chunks     []*pending
}

// stripes returns the stripes that have chunks waiting.
func (f *file) stripes() []stripe {
	var stripes []stripe
	for i := 0; i < len(f.waiting); {
		s := stripe{file: f, number: f.waiting[i].Chunk.Index / f.view.Stripe}
		s.first, s.end = f.desc.StripeChunks(f.view.Stripe, s.number)
		j := f.after(s.first + f.view.Stripe - 1)
		s.chunks, i = slices.Clone(f.waiting[i:j]), j
		stripes = append(stripes, s)
	}
	return stripes
}

func (s stripe) take() []*pending {
	return s.file.take(func(r *pending) bool { return r.Chunk.Index/s.file.view.Stripe == s.number })
}

func (s stripe) complete() bool { return exactly(s.chunks, s.first, s.end) }

func (s stripe) oldestAndNewest() (oldest, newest *pending) {
	byArrival := func(a, b *pending) int { return a.arrived.Compare(b.arrived) }
	return slices.MinFunc(s.chunks, byArrival), slices.MaxFunc(s.chunks, byArrival)
}

func (s stripe) cost() (bytes int64) {
	for _, r := range s.chunks {
		bytes += r.cost
	}
	return bytes
}

// exactly reports whether sorted chunks are those of [first, end) and no others,
// and whether all duplicates among them agree.
func exactly(chunks []*pending, first, end int64) bool {
	if int64(len(chunks)) < end-first {
		return false
	}
	next := first
	for i, r := range chunks {
		if r.Chunk.Index > next || r.Chunk.Index < next && (i == 0 || r.Chunk.CRC != chunks[i-1].Chunk.CRC) {
			return false
		}
		next = r.Chunk.Index + 1
	}
	return next == end && len(chunks) > 0
}
