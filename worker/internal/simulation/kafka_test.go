package simulation

import (
	"context"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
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
	commits    int
}

type partition struct {
	id      record.Partition
	records []*logRecord
	start   int64
	epoch   int32 // the leader's
	group   stager.GroupOffset
	commit  int   // the number of the commit that set group
	checked int64 // P3 has been checked below this

	readableAt time.Duration

	owner  *process
	serial uint64
}

type logRecord struct {
	record.Record
	generation *generation // nil if the record names none
	dead       bool        // it is on the dead-letter topic
	passing    bool        // it is a heartbeat, or addressed to other sites
}

func newLogRecord(r chunk.Record, g *generation) logRecord {
	return logRecord{Record: record.Record{Chunk: &r}, generation: g}
}

func newBroker(w *world) *broker {
	b := &broker{world: w}
	for n := range int32(w.partitions) {
		b.logs = append(b.logs, &partition{id: record.Partition{Topic: topic, Number: n}, group: stager.GroupOffset{Offset: -1, LeaderEpoch: record.NoEpoch}})
		if w.backlog {
			b.logs[n].readableAt = w.between(0, w.storm)
		}
	}
	return b
}

func (b *broker) down() bool { return b.now < b.downUntil }

func (t *partition) bounds() stager.Bounds {
	return stager.Bounds{Partition: t.id, Start: t.start, End: int64(len(t.records))}
}

func (b *broker) append(partition int, r logRecord) {
	t := b.logs[partition%len(b.logs)]
	if r.Offset, r.LeaderEpoch = int64(len(t.records)), t.epoch; b.noEpochs {
		r.LeaderEpoch = record.NoEpoch
	}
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
		if to := t.start + b.rng.Int64N(3); to < t.survivors(t.group.Offset, t.group.LeaderEpoch) {
			t.group = stager.GroupOffset{Offset: to, LeaderEpoch: record.NoEpoch}
		}
	}
	for _, p := range b.paths {
		p.replayed = true
	}
	b.rebalance()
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

func (k consumer) Commit(ctx context.Context, offsets []stager.Offset) ([]stager.Offset, error) {
	var acknowledged []stager.Offset
	k.kafka.commits++
	number := k.kafka.commits
	err := k.ask(ctx, func() {
		for _, o := range offsets {
			// A member's commits share a connection, so none overtakes another.
			if t := k.kafka.logs[o.Number]; t.serial == o.Serial && number > t.commit {
				k.logf("%s commits partition %d up to %d", k.name, o.Number, o.Next)
				// A ledger from a backup disregards what an earlier epoch commits.
				if k.epoch == k.coordinator.epoch {
					k.checkCommit(t, t.survivors(o.Next, o.LeaderEpoch))
				}
				by := stager.Committer{Cluster: k.session.Terms().Cluster, Epoch: k.epoch}
				t.group, t.commit = stager.GroupOffset{Offset: o.Next, LeaderEpoch: o.LeaderEpoch, Unfinished: &o.Unfinished, Committer: by}, number
				if k.trims {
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

func (k consumer) Position(ctx context.Context, id record.Partition) (stager.Bounds, stager.GroupOffset, error) {
	var bounds stager.Bounds
	var group stager.GroupOffset
	err := k.ask(ctx, func() { bounds, group = k.kafka.logs[id.Number].bounds(), k.kafka.logs[id.Number].group })
	return bounds, group, err
}

func (k consumer) Ends(ctx context.Context) ([]*wire.Offset, error) {
	var ends []*wire.Offset
	if err := k.ask(ctx, func() {
		k.saw("search for a base")
		for _, t := range k.kafka.logs {
			ends = append(ends, &wire.Offset{Topic: topic, Partition: t.id.Number, Offset: int64(len(t.records))})
		}
	}); err != nil {
		return nil, err
	}
	return ends, nil
}

func (k consumer) EndOfEpoch(ctx context.Context, id record.Partition, epoch int32) (int64, error) {
	var end int64
	err := k.ask(ctx, func() { end = k.kafka.logs[id.Number].endOfEpoch(epoch) })
	return end, err
}

func (k consumer) Notify(ctx context.Context, events []*wire.Event) error {
	return k.ask(ctx, func() {
		for _, n := range events {
			g, e := k.checkEvent(n)
			if g == nil {
				continue
			}
			g.told = true
			g.receipt = g.receipt || e.Type == event.TypePublished
			k.onEvent(g, e)
		}
	})
}

// Run makes consumer the process's Executors too.
func (k consumer) Run(ctx context.Context, _ string, n *wire.Event) error {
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

func (k consumer) DeadLetter(ctx context.Context, letters ...stager.DeadLetter) error {
	return k.ask(ctx, func() {
		for _, l := range letters {
			k.saw("dead letter")
			if records := k.kafka.logs[l.Number].records; l.Offset < int64(len(records)) {
				records[l.Offset].dead = true
			}
		}
	})
}

func (k consumer) Reread(ctx context.Context, origin *wire.Origin, each func(record.Record) bool) error {
	t := k.kafka.logs[origin.Partition]
	var records []*logRecord
	within := func(offset int64) int64 { return min(max(offset, t.start), int64(len(t.records))) }
	if err := k.ask(ctx, func() { records = t.records[within(origin.First):within(origin.Last+1)] }); err != nil {
		return err
	}
	k.saw("refetch")
	for _, r := range records {
		if !each(k.open(r)) {
			break
		}
	}
	return nil
}

func (k consumer) Pause(id record.Partition, paused bool) {
	if i := slices.IndexFunc(k.cursors, func(c *cursor) bool { return c != nil && c.log.id == id }); i >= 0 {
		k.cursors[i].paused = paused
	}
	if paused {
		k.seen["partition paused"]++
	}
}
