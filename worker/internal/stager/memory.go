package stager

import (
	"bytes"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/record"
)

// Short of memory, the stager takes three steps in turn: compact, pauseIdlePartitions
// and spillStalledStripes.

// memory accounts for the pending records, and for the fetch buffers that they lie in.
type memory struct {
	records  int64 // their cost
	slack    int64 // the bytes of those buffers that no pending chunk uses
	unpinned bool  // a chunk has left a buffer since the last compaction
	received bool  // records have come since stripes were last spilled
}

// Memory returns the cost of the pending records, and of what they keep alive.
func (s *Stager) Memory() int64 { return s.memory.records + s.memory.slack }

// pin counts r's fetch buffer, if it has one.
func (m *memory) pin(r *pending) {
	if r.Fetch == nil {
		return
	}
	r.pinned, r.pinnedBytes = r.Fetch, int64(len(r.Chunk.Value))
	if r.pinned.Used == 0 {
		m.slack += r.pinned.Size
	}
	r.pinned.Used += r.pinnedBytes
	m.slack -= r.pinnedBytes
}

func (m *memory) unpin(r *pending) {
	if r.pinned == nil {
		return
	}
	r.pinned.Used -= r.pinnedBytes
	m.slack += r.pinnedBytes
	if r.pinned.Used == 0 {
		m.slack -= r.pinned.Size
	}
	r.pinned, m.unpinned = nil, true
}

// compact copies waiting chunks out of the fetch buffers that others have left.
func (s *Stager) compact() {
	if s.Memory() < s.Budget || s.memory.slack < s.Budget/8 || !s.memory.unpinned && s.jobs > 0 {
		return
	}
	var candidates []*pending
	waiting := map[*record.Fetch]int64{}
	consider := func(chunks []*pending) {
		for _, r := range chunks {
			if r.pinned != nil && r.pinned.Used < r.pinned.Size*3/4 {
				candidates = append(candidates, r)
				waiting[r.pinned] += r.pinnedBytes
			}
		}
	}
	for _, f := range s.files.byAge {
		consider(f.waiting)
	}
	consider(s.segments.chunks)
	// While a job uses a buffer, a copy would only add to the memory.
	for _, r := range slices.DeleteFunc(candidates, func(r *pending) bool { return waiting[r.pinned] < r.pinned.Used }) {
		own := *r.Chunk
		own.Value = bytes.Clone(own.Value)
		r.Chunk, r.Fetch = &own, nil
		s.memory.unpin(r)
	}
	s.memory.unpinned = false
}

// buffered returns the bytes in partial stripes.
func (s *Stager) buffered() (bytes int64) {
	for _, p := range s.partitions {
		bytes += p.buffered
	}
	return bytes
}

// pauseIdlePartitions pauses the partitions that have no partial stripe while such
// stripes take half of the budget, so that those under way can complete.
func (s *Stager) pauseIdlePartitions() {
	short := s.buffered() > s.Budget/2 &&
		slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.buffered > 0 && p.unread() > 0 })
	for _, p := range s.partitions {
		s.pause(p, short && p.buffered == 0 && !p.pauseExempt)
	}
}

func (s *Stager) pause(p *partition, paused bool) {
	if paused == !p.pausedSince.IsZero() {
		return
	}
	if p.pausedSince = (time.Time{}); paused {
		p.pausedSince = s.now
	}
	s.Kafka.Pause(p.Partition, paused)
}

// exemptLongestPaused gives the partition that has been paused longest a turn, so that
// busy partitions cannot starve the others.
func (s *Stager) exemptLongestPaused() {
	var longest *partition
	for _, p := range s.partitions {
		if !p.pausedSince.IsZero() && p.unread() > 0 && (longest == nil || p.pausedSince.Before(longest.pausedSince)) {
			longest = p
		}
	}
	if longest != nil && s.now.Sub(longest.pausedSince) >= s.Linger {
		longest.pauseExempt = true
	}
}

// spillStalledStripes spills the stripes that have not grown for longest, once memory
// is full. If partial stripes alone take most of it, that does not wait for the running
// jobs, so that fetching and staging go on side by side.
func (s *Stager) spillStalledStripes() {
	stuck, allowed := !s.Busy(), s.Budget*3/4
	if s.HasCapacity() || !stuck && (!s.memory.received || s.buffered() <= allowed) {
		return
	}
	s.memory.received = false
	type candidate struct {
		stripe
		grew time.Time
	}
	var candidates []candidate
	var partial int64
	for _, f := range s.files.byAge {
		if f.view.GetVerdict() != wire.View_VERDICT_LIVE {
			continue
		}
		for _, st := range f.stripes() {
			if stuck || !st.complete() {
				_, newest := st.oldestAndNewest()
				candidates, partial = append(candidates, candidate{st, newest.arrived}), partial+st.cost()
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return a.grew.Compare(b.grew) })
	for i, c := range candidates {
		if (i > 0 || !stuck) && partial <= allowed && len(candidates)-i <= maxFiles/2 {
			break
		}
		partial -= c.cost()
		s.spill(c.stripe)
	}
}
