package simulation

import (
	"slices"

	"chunkline/worker/internal/engine"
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
		p.engine.Observe(nil, errDown)
		return
	}
	p.cursors = slices.DeleteFunc(p.cursors, func(c *cursor) bool {
		// A member that has been thrown out may go on for a while.
		stale := c.serial != c.log.serial && (!p.stormy || c.log.owner == p || p.chance(0.5))
		if stale {
			p.engine.Revoke(c.log.id)
		}
		return stale
	})
	var bounds []engine.Bounds
	for _, t := range b.logs {
		bounds = append(bounds, t.bounds())
		if t.owner == nil {
			b.rebalance()
		}
		if t.owner == p && p.cursor(t.id) == nil {
			p.begin(t)
		}
	}
	p.engine.Observe(bounds, nil)
}

func (p *process) cursor(id engine.Partition) *cursor {
	if i := slices.IndexFunc(p.cursors, func(c *cursor) bool { return c.log.id == id }); i >= 0 {
		return p.cursors[i]
	}
	return nil
}

func (p *process) begin(t *partition) {
	c := &cursor{log: t, serial: t.serial}
	p.cursors = append(p.cursors, c)
	a, bounds, committed := engine.Assignment{Partition: t.id, Serial: t.serial}, t.bounds(), t.group
	p.Go(func() func() {
		start, err := p.engine.Locate(p.ctx, a, bounds, committed)
		return func() {
			if err == nil && p.cursor(t.id) == c {
				c.located, c.next, c.epoch = true, start.Offset, start.LeaderEpoch
				p.engine.Assign(a, start, bounds.End)
			}
		}
	})
}

func (p *process) fetchable() (cursors []*cursor) {
	for _, c := range p.cursors {
		news := max(c.next, c.log.start) != int64(len(c.log.records)) || c.log.survivors(c.next, c.epoch) < c.next
		if c.located && !c.paused && news && p.engine.Hungry() && !p.kafka.down() {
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
	batch := engine.Batch{Bounds: c.log.bounds()}
	// The client validates its position by the leader epoch. Without one, it
	// notices only an offset that is out of range, and then goes to the start.
	if end := c.log.survivors(c.next, c.epoch); end < c.next {
		p.saw("truncation found by reading")
		p.engine.Truncate(engine.Truncation{Partition: c.log.id, First: end, End: c.next, LeaderEpoch: c.epoch})
		c.next = end
	}
	if c.next < batch.Start || c.next > batch.End {
		c.next, c.epoch = batch.Start, engine.NoEpoch
	}
	var buffer *engine.Fetch
	if p.lends {
		buffer = engine.NewFetch(maxBatch * blockSize)
	}
	for end := min(batch.End, c.next+1+p.rng.Int64N(maxBatch)); c.next < end; c.next++ {
		r := c.log.records[c.next].Record
		if r.Chunk != nil && len(r.Chunk.Value) == blockSize {
			r.Fetch = buffer
		}
		batch.Records, c.epoch = append(batch.Records, r), r.LeaderEpoch
	}
	p.logf("%s reads partition %d up to %d", p.name, c.log.id.Number, c.next)
	p.engine.Receive(batch)
}
