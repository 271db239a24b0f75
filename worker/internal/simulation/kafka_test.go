package simulation

import (
	"context"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
	"chunkline/worker/internal/engine"
)

const (
	topic          = "t"
	sessionTimeout = 3 * time.Second
	maxBatch       = 3
)

type broker struct {
	*world
	logs       []*partition
	downUntil  time.Duration
	assignment uint64
}

type partition struct {
	id        engine.Partition
	records   []*record
	start     int64
	committed int64 // -1 for none
	checked   int64 // P3 has been checked below this

	owner  *process
	serial uint64
}

type record struct {
	engine.Record
	generation *generation // nil if the record names none
	dead       bool        // it is on the dead-letter topic
}

func newBroker(w *world) *broker {
	b := &broker{world: w}
	for n := range 1 + w.rng.Int32N(4) {
		b.logs = append(b.logs, &partition{id: engine.Partition{Topic: topic, Number: n}, committed: -1})
	}
	return b
}

func (b *broker) down() bool { return b.now < b.downUntil }

func (t *partition) bounds() engine.Bounds {
	return engine.Bounds{Partition: t.id, Start: t.start, End: int64(len(t.records))}
}

func (b *broker) append(partition int, r record) {
	t := b.logs[partition%len(b.logs)]
	r.Offset = int64(len(t.records))
	t.records = append(t.records, &r)
	if c := r.Chunk; c != nil {
		b.logf("partition %d offset %d: %s %s chunk %d %s", t.id.Number, r.Offset, c.Path, c.ID, c.Index, c.Cancel)
	}
}

// rebalance deals the partitions out. Their former owners find out later.
func (b *broker) rebalance() {
	members := slices.DeleteFunc(slices.Clone(b.processes), (*process).frozen)
	for _, t := range b.logs {
		if slices.Contains(members, t.owner) && b.chance(0.6) {
			continue
		}
		b.assignment++
		if t.owner, t.serial = nil, b.assignment; len(members) > 0 {
			t.owner = pick(b.world, members...)
			b.logf("partition %d goes to %s", t.id.Number, t.owner.name)
		}
	}
}

// rewind is an operator moving the group's offsets back.
func (b *broker) rewind() {
	b.logf("rewind")
	for _, t := range b.logs {
		t.owner = nil
		t.committed = min(t.committed, t.start+b.rng.Int64N(3))
	}
	for _, p := range b.paths {
		p.replayed = true
	}
	b.rebalance()
}

// cursor is a process's own idea of a partition that it owns.
type cursor struct {
	log     *partition
	serial  uint64
	located bool
	next    int64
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
	a, bounds, committed := engine.Assignment{Partition: t.id, Serial: t.serial}, t.bounds(), t.committed
	p.Go(func() func() {
		start, err := p.engine.Locate(p.ctx, a, bounds, committed)
		return func() {
			if err == nil && p.cursor(t.id) == c {
				c.located, c.next = true, start.Offset
				p.engine.Assign(a, start, bounds.End)
			}
		}
	})
}

func (p *process) fetchable() (cursors []*cursor) {
	for _, c := range p.cursors {
		if c.located && !c.paused && max(c.next, c.log.start) < int64(len(c.log.records)) && p.engine.Hungry() && !p.kafka.down() {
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
	c.next = max(c.next, batch.Start)
	var buffer *engine.Fetch
	if p.lends {
		buffer = engine.NewFetch(maxBatch * blockSize)
	}
	for end := min(batch.End, c.next+1+p.rng.Int64N(maxBatch)); c.next < end; c.next++ {
		r := c.log.records[c.next].Record
		if r.Chunk != nil && len(r.Chunk.Value) == blockSize {
			r.Fetch = buffer
		}
		batch.Records = append(batch.Records, r)
	}
	p.logf("%s reads partition %d up to %d", p.name, c.log.id.Number, c.next)
	p.engine.Receive(batch)
}

// consumer is a process's Kafka.
type consumer struct{ *process }

func (k consumer) ask(ctx context.Context, serve func()) error {
	return k.process.ask(ctx, func() error {
		if k.kafka.down() {
			return errDown
		}
		serve()
		return nil
	})
}

func (k consumer) Commit(ctx context.Context, offsets []engine.Offset) ([]engine.Offset, error) {
	var acknowledged []engine.Offset
	err := k.ask(ctx, func() {
		for _, o := range offsets {
			// A member's commits share a connection, so none overtakes another.
			if t := k.kafka.logs[o.Number]; t.serial == o.Serial && o.Next >= t.committed {
				k.logf("%s commits partition %d up to %d", k.name, o.Number, o.Next)
				// A ledger from a backup disregards what an earlier epoch commits.
				if k.epoch == k.coordinator.epoch {
					k.checkCommit(t, o.Next)
				}
				if t.committed = o.Next; k.trims {
					t.start = max(t.start, o.Next)
				}
				acknowledged = append(acknowledged, o)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return acknowledged, nil
}

func (k consumer) Position(ctx context.Context, id engine.Partition) (engine.Bounds, int64, error) {
	var bounds engine.Bounds
	var committed int64
	err := k.ask(ctx, func() { bounds, committed = k.kafka.logs[id.Number].bounds(), k.kafka.logs[id.Number].committed })
	return bounds, committed, err
}

func (k consumer) Notify(ctx context.Context, notices []*wire.Notice) error {
	return k.ask(ctx, func() {
		for _, n := range notices {
			g, e := k.checkEvent(n)
			g.told = true
			g.receipt = g.receipt || e.Type == event.TypePublished
		}
	})
}

// Run makes consumer the process's Executors too.
func (k consumer) Run(ctx context.Context, _ string, n *wire.Notice) error {
	g, e := k.checkEvent(n)
	if k.seen["executor runs"]++; e.Type == event.TypePublished {
		if g.runs++; g.runs > 1 && k.guarantee == atMostOnce {
			k.failf("the executor runs again for %s, under at-most-once", g.ID)
		}
	}
	return k.process.ask(ctx, func() error {
		if k.stormy && k.chance(0.3) {
			return errDown
		}
		g.executed = true
		return nil
	})
}

func (k consumer) DeadLetter(ctx context.Context, l engine.Letter) error {
	return k.ask(ctx, func() {
		k.saw("dead letter")
		k.kafka.logs[l.Number].records[l.Offset].dead = true
	})
}

func (k consumer) Reread(ctx context.Context, origin *wire.Origin, each func(engine.Record) bool) error {
	t := k.kafka.logs[origin.Partition]
	var records []*record
	if err := k.ask(ctx, func() { records = t.records[max(origin.First, t.start):max(origin.Last+1, t.start)] }); err != nil {
		return err
	}
	k.saw("refetch")
	for _, r := range records {
		if !each(r.Record) {
			break
		}
	}
	return nil
}

func (k consumer) Pause(id engine.Partition, paused bool) {
	if i := slices.IndexFunc(k.cursors, func(c *cursor) bool { return c != nil && c.log.id == id }); i >= 0 {
		k.cursors[i].paused = paused
	}
	if paused {
		k.seen["partition paused"]++
	}
}
