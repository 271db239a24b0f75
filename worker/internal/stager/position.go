package stager

import (
	"context"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// StartOffset asks the ledger where to begin reading a newly assigned partition. It
// blocks, and unlike the other methods must not be called on the loop.
func (s *Stager) StartOffset(ctx context.Context, a Assignment, b Bounds, group GroupOffset) (Start, error) {
	var told *int64
	for {
		position := &wire.Position{Partition: a.wire(), LogStart: b.Start, LogEnd: b.End, Told: told}
		if s.FirstOffset != nil {
			position.FirstOffset = new(s.FirstOffset(a.Partition))
		}
		// What was committed before a backup was restored stands for records that the
		// ledger may not have. It must not hear of that, even by a request that comes late.
		if earlier := group.Cluster == s.Terms().Cluster && group.Epoch != s.Terms().Epoch; group.Offset >= 0 && !earlier {
			position.Committed, position.LeaderEpoch, position.CommittedBy = new(group.Offset), record.WireEpoch(group.LeaderEpoch), group.Cluster
			position.Unfinished = group.Unfinished
		}
		result, err := s.Submit(ctx, &wire.Op{Kind: &wire.Op_Position{Position: position}})
		if err != nil {
			return Start{}, err
		}
		for _, gap := range result.Start.Gaps {
			s.LogGap(gap)
		}
		if !result.Start.Again {
			return s.startAt(a, result.Start, group), nil
		}
		told = &result.Start.Offset
		for b, group, err = s.Kafka.Position(ctx, a.Partition); err != nil; b, group, err = s.Kafka.Position(ctx, a.Partition) {
			if err := s.Sleep(ctx, job.MaxBackoff); err != nil {
				return Start{}, err
			}
		}
	}
}

func (s *Stager) startAt(a Assignment, told *wire.Start, group GroupOffset) Start {
	if told.Foreign {
		s.Log.Warn("ignoring an offset that another cluster committed for this group; give each cluster a --group of its own",
			"topic", a.Topic, "partition", a.Number, "cluster", group.Cluster, "its_offset", group.Offset, "offset", told.Offset)
	}
	start := Start{Offset: told.Offset, LeaderEpoch: record.NoEpoch, replayUntil: told.ReplayUntil}
	if told.LeaderEpoch != nil {
		start.LeaderEpoch = *told.LeaderEpoch
	}
	return start
}

// Truncate takes in that a partition's log was truncated. If some of the lost records
// had been read, the next batch of the partition must begin where they did.
func (s *Stager) Truncate(t Truncation) {
	if p := s.assigned(t.Partition); p != nil {
		s.now = s.Now()
		p.rewind(t.First)
		s.ReportTruncation(t)
	}
}

// ReportTruncation is Truncate for one that was found apart from reading. It moves
// nothing: if the lost records had been read, reading finds it too.
func (s *Stager) ReportTruncation(t Truncation) {
	p := s.assigned(t.Partition)
	if p == nil {
		return
	}
	gap := &wire.Gap{Partition: p.wire(), First: t.First, End: t.End, Reason: wire.GapDiverged, LeaderEpoch: record.WireEpoch(t.LeaderEpoch)}
	if gap.LeaderEpoch == nil {
		gap.Reason = wire.GapTruncated
	}
	s.reportGap(p, gap)
}

// rewind has the partition go on from an earlier offset, where other records now
// lie. The pending records from beyond it are the only copies left. They are still
// staged, but no commit waits for them.
func (p *partition) rewind(to int64) {
	if to >= p.next {
		return
	}
	for e := p.pending.Back(); e != nil && e.Value.(*pending).Offset >= to; e = p.pending.Back() {
		p.pending.Remove(e).(*pending).truncated = true
	}
	p.next, p.end, p.committed, p.behindAt = to, to, -1, -1
	p.began, p.writeAfter, p.replayUntil = min(p.began, to), min(p.writeAfter, to), min(p.replayUntil, to)
	p.truncations++
}

// skipTo moves past records that Kafka has deleted.
func (s *Stager) skipTo(p *partition, start int64) {
	if unread := max(p.next, p.replayUntil); unread < start {
		s.reportGap(p, &wire.Gap{Partition: p.wire(), First: unread, End: start, Reason: wire.GapDeleted})
	}
	if start > p.next {
		p.next, p.leaderEpoch = start, record.NoEpoch // the last record's epoch may have ended before start
	}
}

// reportGap keeps commits from passing the gap until the ledger knows of it.
func (s *Stager) reportGap(p *partition, gap *wire.Gap) {
	s.LogGap(gap)
	s.releaseAfter(s.hold(p, record.Record{Offset: p.next}), &wire.Op{Kind: &wire.Op_Gap{Gap: gap}})
}
