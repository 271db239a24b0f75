package engine

import (
	"context"

	"chunkline/coordinator/api/wire"
)

// Locate asks the ledger where to begin reading. It blocks, and unlike the
// other methods must not be called on the loop.
func (e *Engine) Locate(ctx context.Context, a Assignment, b Bounds, group GroupOffset) (Start, error) {
	var told *int64
	for {
		position := &wire.Position{Partition: a.wire(), LogStart: b.Start, LogEnd: b.End, Told: told}
		// What was committed before a backup was restored stands for records that the
		// ledger may not have. It must not hear of that, even by a request that comes late.
		if earlier := group.Cluster == e.Terms.Cluster && group.Epoch != e.Terms.Epoch; group.Offset >= 0 && !earlier {
			position.Committed, position.LeaderEpoch, position.CommittedBy = new(group.Offset), wireEpoch(group.LeaderEpoch), group.Cluster
		}
		result, err := e.submit(ctx, &wire.Op{Kind: &wire.Op_Position{Position: position}})
		if err != nil {
			return Start{}, err
		}
		if !result.Start.Again {
			return e.startAt(a, result.Start, group), nil
		}
		told = &result.Start.Offset
		for b, group, err = e.Kafka.Position(ctx, a.Partition); err != nil; b, group, err = e.Kafka.Position(ctx, a.Partition) {
			if err := e.Scheduler.Sleep(ctx, maxDelay); err != nil {
				return Start{}, err
			}
		}
	}
}

func (j *jobs) startAt(a Assignment, told *wire.Start, group GroupOffset) Start {
	if told.Foreign {
		j.Log.Warn("ignoring an offset that another cluster committed for this group; give each cluster a --group of its own",
			"topic", a.Topic, "partition", a.Number, "cluster", group.Cluster, "its_offset", group.Offset, "offset", told.Offset)
	}
	start := Start{Offset: told.Offset, LeaderEpoch: NoEpoch, replayUntil: told.ReplayUntil}
	switch {
	case told.LeaderEpoch != nil:
		start.LeaderEpoch = *told.LeaderEpoch
	case told.Offset == group.Offset && j.terms.Load().Version < 3: // such a ledger keeps no epochs
		start.LeaderEpoch = group.LeaderEpoch
	}
	return start
}

// Truncate takes in that a partition has lost records. If some of them had been
// read, the next batch of the partition must begin where they did.
func (e *Engine) Truncate(t Truncation) {
	i, owned := e.position(t.Partition)
	if !owned {
		return
	}
	e.now = e.Scheduler.Now()
	p := e.partitions[i]
	p.rewind(t.First)
	e.reportGap(p, t.gap(p.Assignment))
}

// ReportTruncation is Truncate for one that was found apart from reading. It moves
// nothing: if the lost records had been read, reading finds it too.
func (e *Engine) ReportTruncation(t Truncation) {
	if i, owned := e.position(t.Partition); owned {
		e.reportGap(e.partitions[i], t.gap(e.partitions[i].Assignment))
	}
}

func (t Truncation) gap(a Assignment) *wire.Gap {
	gap := &wire.Gap{Partition: a.wire(), First: t.First, End: t.End, Reason: wire.GapDiverged, LeaderEpoch: wireEpoch(t.LeaderEpoch)}
	if gap.LeaderEpoch == nil {
		gap.Reason = wire.GapTruncated
	}
	return gap
}

// rewind has the partition go on from an earlier offset, where other records now
// lie. Those that are held from beyond it are the only copies left. They are still
// staged, but no commit waits for them.
func (p *partition) rewind(to int64) {
	if to >= p.next {
		return
	}
	for open := p.open.Back(); open != nil && open.Value.(*held).Offset >= to; open = p.open.Back() {
		p.open.Remove(open).(*held).truncated = true
	}
	p.next, p.end, p.committed, p.behindAt = to, to, -1, -1
	p.began, p.wanted, p.replayUntil = min(p.began, to), min(p.wanted, to), min(p.replayUntil, to)
	p.truncations++
}

// skipTo moves past records that Kafka has deleted.
func (e *Engine) skipTo(p *partition, start int64) {
	if unread := max(p.next, p.replayUntil); unread < start {
		e.reportGap(p, &wire.Gap{Partition: p.wire(), First: unread, End: start, Reason: wire.GapDeleted})
	}
	if start > p.next {
		p.next, p.leaderEpoch = start, NoEpoch // the last record's epoch may have ended before start
	}
}

// reportGap keeps commits from passing the gap until the ledger knows of it.
func (e *Engine) reportGap(p *partition, gap *wire.Gap) {
	e.logGap(gap)
	e.tell(e.hold(p, Record{Offset: p.next}), &wire.Op{Kind: &wire.Op_Gap{Gap: gap}})
}

func (j *jobs) logGap(gap *wire.Gap) {
	j.Log.Error("records were lost from Kafka", "topic", gap.Partition.Topic, "partition", gap.Partition.Number, "from", gap.First, "to", gap.End, "reason", gap.Reason)
}
