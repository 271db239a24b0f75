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

// relieve is the second answer: memory is full and no job will free any, so
// the stripes that have stood still longest are spilled.
func (e *Engine) relieve() {
	type candidate struct {
		stripe
		grew time.Time
	}
	var candidates []candidate
	for _, f := range e.order {
		if f.view.GetVerdict() == wire.View_VERDICT_LIVE {
			for _, s := range f.stripes() {
				_, newest := s.ages()
				candidates = append(candidates, candidate{s, newest.arrived})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return a.grew.Compare(b.grew) })
	for i, c := range candidates {
		if i > 0 && e.gathering() <= e.Hold*3/4 && len(candidates)-i <= maxFiles/2 {
			break
		}
		e.spill(c.stripe)
	}
}
