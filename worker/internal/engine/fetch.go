package engine

import (
	"bytes"
	"slices"
)

// Fetch is one buffer in which the values of several records lie. Any one of
// them keeps all of it alive, so all of it counts until the last has gone.
type Fetch struct {
	size int64
	used int64 // by chunks that are held
}

// NewFetch returns a buffer of at most size bytes.
func NewFetch(size int64) *Fetch { return &Fetch{size: size} }

// fetches is the account of the buffers that held chunks lie in.
type fetches struct {
	slack    int64 // their bytes that no held chunk uses
	loosened bool  // a chunk has left one since the last compaction
}

// pin counts h's fetch, if it has one.
func (e *Engine) pin(h *held) {
	if h.Fetch == nil {
		return
	}
	h.pinned, h.pinnedBytes = h.Fetch, int64(len(h.Chunk.Value))
	if h.pinned.used == 0 {
		e.fetches.slack += h.pinned.size
	}
	h.pinned.used += h.pinnedBytes
	e.fetches.slack -= h.pinnedBytes
}

func (e *Engine) unpin(h *held) {
	if h.pinned == nil {
		return
	}
	h.pinned.used -= h.pinnedBytes
	e.fetches.slack += h.pinnedBytes
	if h.pinned.used == 0 {
		e.fetches.slack -= h.pinned.size
	}
	h.pinned, e.fetches.loosened = nil, true
}

// compact comes before any other answer to a shortage of memory: chunks that
// wait are copied out of the fetches that others have left.
func (e *Engine) compact() {
	if e.Memory() < e.Hold || e.fetches.slack < e.Hold/8 || !e.fetches.loosened && e.carrying > 0 {
		return
	}
	var loose []*held
	idle := map[*Fetch]int64{}
	gather := func(chunks []*held) {
		for _, h := range chunks {
			if h.pinned != nil && h.pinned.used < h.pinned.size*3/4 {
				loose = append(loose, h)
				idle[h.pinned] += h.pinnedBytes
			}
		}
	}
	for _, f := range e.order {
		gather(f.waiting)
	}
	gather(e.ripe.chunks)
	// While a job uses a fetch, a copy would only add to the memory.
	for _, h := range slices.DeleteFunc(loose, func(h *held) bool { return idle[h.pinned] < h.pinned.used }) {
		own := *h.Chunk
		own.Value = bytes.Clone(own.Value)
		h.Chunk, h.Fetch = &own, nil
		e.unpin(h)
	}
	e.fetches.loosened = false
}
