package simulation

import (
	"slices"

	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
)

// cursor is a process's own idea of a partition that it owns.
type cursor struct {
	log     *partition
	serial  uint64
	located bool
	next    int64
	epoch   int32 // the leader epoch of the record before next
	paused  bool
}

func (p *process) syncGroup() {
	b := p.kafka
	if b.down() {
		p.session.Stager.Observe(nil, errDown)
		return
	}
	p.cursors = slices.DeleteFunc(p.cursors, func(c *cursor) bool {
		// A member that has been thrown out may go on for a while.
		stale := c.serial != c.log.serial && (!p.stormy || c.log.owner == p || p.chance(0.5))
		if stale {
			p.session.Stager.Revoke(c.log.id)
		}
		return stale
	})
	var bounds []stager.Bounds
	for _, t := range b.logs {
		bounds = append(bounds, t.bounds())
		if t.owner == nil {
			b.rebalance()
		}
		if t.owner == p && p.cursor(t.id) == nil {
			p.begin(t)
		}
	}
	p.session.Stager.Observe(bounds, nil)
}

func (p *process) cursor(id record.Partition) *cursor {
	if i := slices.IndexFunc(p.cursors, func(c *cursor) bool { return c.log.id == id }); i >= 0 {
		return p.cursors[i]
	}
	return nil
}

func (p *process) begin(t *partition) {
	c := &cursor{log: t, serial: t.serial}
	p.cursors = append(p.cursors, c)
	a, bounds, committed := stager.Assignment{Partition: t.id, Serial: t.serial}, t.bounds(), t.group
	p.Go(func() func() {
		start, err := p.session.Stager.StartOffset(p.ctx, a, bounds, committed)
		return func() {
			if err == nil && p.cursor(t.id) == c {
				c.located, c.next, c.epoch = true, start.Offset, start.LeaderEpoch
				p.session.Stager.Assign(a, start, bounds.End)
			}
		}
	})
}

func (p *process) fetchable() (cursors []*cursor) {
	for _, c := range p.cursors {
		news := max(c.next, c.log.start) != int64(len(c.log.records)) || c.log.survivors(c.next, c.epoch) < c.next
		if c.located && !c.paused && news && p.session.Stager.HasCapacity() && !p.kafka.down() && p.now >= c.log.readableAt {
			cursors = append(cursors, c)
		}
	}
	return cursors
}

func (p *process) fetchSoon() {
	if p.reading || len(p.fetchable()) == 0 {
		return
	}
	p.reading = true
	p.after(p.latency(), func() { p.onLoop(p.fetch) })
}

func (p *process) fetch() {
	p.reading = false
	cursors := p.fetchable()
	if len(cursors) == 0 {
		return
	}
	c := pick(p.world, cursors...)
	batch := stager.Batch{Bounds: c.log.bounds()}
	// The client validates its position by the leader epoch. Without one, it
	// notices only an offset that is out of range, and then goes to the start.
	if end := c.log.survivors(c.next, c.epoch); end < c.next {
		p.saw("truncation found by reading")
		p.session.Stager.Truncate(stager.Truncation{Partition: c.log.id, First: end, End: c.next, LeaderEpoch: c.epoch})
		c.next = end
	}
	if c.next < batch.Start || c.next > batch.End {
		c.next, c.epoch = batch.Start, record.NoEpoch
	}
	var buffer *record.Fetch
	if p.lends {
		buffer = &record.Fetch{Size: maxBatch * blockSize}
	}
	for end := min(batch.End, c.next+1+p.rng.Int64N(maxBatch)); c.next < end; c.next++ {
		r := p.open(c.log.records[c.next])
		if r.Chunk != nil && len(r.Chunk.Value) == blockSize {
			r.Fetch = buffer
		}
		batch.Records, c.epoch = append(batch.Records, r), r.LeaderEpoch
	}
	p.logf("%s reads partition %d up to %d", p.name, c.log.id.Number, c.next)
	p.session.Stager.Receive(batch)
}
