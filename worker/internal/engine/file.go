package engine

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

type fileKey struct {
	chunk.Generation // Created is in UTC, so equal instants are equal keys
	replay           bool
}

// file is a generation of which chunks are held. It is forgotten as soon as
// none is, so nothing here outlives what the ledger said by long.
type file struct {
	fileKey
	desc *wire.File // replaced, never changed: jobs share it
	view *wire.View // nil until the ledger has answered

	// waiting is sorted by index. Duplicates of a chunk lie side by side.
	waiting []*held
	held    int // in waiting or anywhere else
	// spilled is the chunks that have been sent the way of segments.
	spilled wire.Ranges
	// noUploadUntil is when to try again to create its upload.
	noUploadUntil time.Time

	asking  bool // a job is finding out what to do with it
	general bool // it cannot be merged from memory, so its chunks go into segments
	queued  bool
	gone    bool
}

// gather adds a chunk to its file.
func (e *Engine) gather(h *held) {
	key := fileKey{h.Chunk.Generation, h.Offset < h.partition.replayUntil}
	f, said := e.files[key], wire.NewFile(h.Chunk)
	if f == nil {
		f = &file{fileKey: key, desc: said}
		e.files[key] = f
		e.order = append(e.order, f)
	}
	desc, err := f.desc.Learn(said)
	if i := f.after(h.Chunk.Index); err == nil && i > 0 {
		if twin := f.waiting[i-1].Chunk; twin.Index == h.Chunk.Index && twin.CRC != h.Chunk.CRC {
			err = fmt.Errorf("two different contents")
		}
	}
	if err != nil {
		e.giveUp(h, fmt.Sprintf("chunk %d: %v", h.Chunk.Index, err), false)
		return
	}
	f.desc, h.file = desc, f
	f.held++
	e.putBack(h)
}

// putBack makes chunks wait, unless their partition is no longer this worker's.
func (e *Engine) putBack(chunks ...*held) {
	for _, h := range chunks {
		if h.abandoned() {
			e.settle(h)
			continue
		}
		f := h.file
		f.waiting = slices.Insert(f.waiting, f.after(h.Chunk.Index), h)
		h.partition.gathering += h.charge
		e.enqueue(f)
	}
}

// after returns the position in waiting that follows all chunks up to index.
func (f *file) after(index int64) int {
	return sort.Search(len(f.waiting), func(i int) bool { return f.waiting[i].Chunk.Index > index })
}

// extract removes the records that match from a list, and returns them.
func extract(from *[]*held, match func(*held) bool) (taken []*held) {
	*from = slices.DeleteFunc(*from, func(h *held) bool {
		if !match(h) {
			return false
		}
		taken = append(taken, h)
		return true
	})
	return taken
}

// take removes the waiting chunks that match, and returns them.
func (f *file) take(match func(*held) bool) []*held {
	taken := extract(&f.waiting, match)
	for _, h := range taken {
		h.partition.gathering -= h.charge
	}
	return taken
}

func (f *file) takeAll() []*held { return f.take(func(*held) bool { return true }) }

func (e *Engine) enqueue(f *file) {
	if !f.queued && !f.gone {
		f.queued = true
		e.queue = append(e.queue, f)
	}
}

// stripe is the waiting chunks of one stripe.
type stripe struct {
	file       *file
	number     int64 // from 0
	first, end int64 // the chunks that it should have
	chunks     []*held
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

func (s stripe) take() []*held {
	return s.file.take(func(h *held) bool { return h.Chunk.Index/s.file.view.Stripe == s.number })
}

// exactly reports whether sorted chunks are those of [first, end) and no others,
// with no two of them at odds.
func exactly(chunks []*held, first, end int64) bool {
	if int64(len(chunks)) < end-first {
		return false
	}
	next := first
	for i, h := range chunks {
		if h.Chunk.Index > next || h.Chunk.Index < next && (i == 0 || h.Chunk.CRC != chunks[i-1].Chunk.CRC) {
			return false
		}
		next = h.Chunk.Index + 1
	}
	return next == end && len(chunks) > 0
}
