package engine

import (
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
)

func (e *Engine) gathering() (bytes int64) {
	for _, p := range e.partitions {
		bytes += p.gathering
	}
	return bytes
}

// focus is the first answer to a shortage of memory: while partial stripes
// take half of it, no partition may begin another, so that those under way finish.
func (e *Engine) focus() {
	short := e.gathering() > e.Hold/2 &&
		slices.ContainsFunc(e.partitions, func(p *partition) bool { return p.gathering > 0 && p.lag() > 0 })
	for _, p := range e.partitions {
		e.pause(p, short && p.gathering == 0 && !p.excused)
	}
}

func (e *Engine) pause(p *partition, paused bool) {
	if paused == !p.pausedSince.IsZero() {
		return
	}
	if p.pausedSince = (time.Time{}); paused {
		p.pausedSince = e.now
	}
	e.Kafka.Pause(p.Partition, paused)
}

// excuseOne gives the partition that has been paused longest a turn, so that
// busy partitions cannot starve the others.
func (e *Engine) excuseOne() {
	var longest *partition
	for _, p := range e.partitions {
		if !p.pausedSince.IsZero() && p.lag() > 0 && (longest == nil || p.pausedSince.Before(longest.pausedSince)) {
			longest = p
		}
	}
	if longest != nil && e.now.Sub(longest.pausedSince) >= e.Linger {
		longest.excused = true
	}
}

// relieve is the second answer, once memory is full: the stripes that have stood
// still longest are spilled. That is done while jobs still run if partial stripes
// alone take most of it, so that fetching and staging go on side by side.
func (e *Engine) relieve() {
	stuck := e.carrying == 0 && len(e.ripe.chunks) == 0
	allowed := e.Hold * 3 / 4
	if e.Hungry() || !stuck && (!e.received || e.gathering() <= allowed) {
		return
	}
	e.received = false
	type candidate struct {
		stripe
		grew time.Time
	}
	var candidates []candidate
	var partial int64
	for _, f := range e.order {
		if f.view.GetVerdict() != wire.View_VERDICT_LIVE {
			continue
		}
		for _, s := range f.stripes() {
			if stuck || !exactly(s.chunks, s.first, s.end) {
				_, newest := s.ages()
				candidates, partial = append(candidates, candidate{s, newest.arrived}), partial+s.charge()
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return a.grew.Compare(b.grew) })
	for i, c := range candidates {
		if (i > 0 || !stuck) && partial <= allowed && len(candidates)-i <= maxFiles/2 {
			break
		}
		partial -= c.charge()
		e.spill(c.stripe)
	}
}

func (s stripe) charge() (bytes int64) {
	for _, h := range s.chunks {
		bytes += h.charge
	}
	return bytes
}
