package ledger

import (
	"bytes"
	"cmp"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// partition returns a partition's state, and whether the ledger had any before.
func (l *Ledger) partition(id *wire.Partition) (_ *state.Partition, known bool) {
	i, known := l.searchPartition(id)
	if !known {
		l.head.Partitions = slices.Insert(l.head.Partitions, i, &state.Partition{Partition: id})
	}
	return l.head.Partitions[i], known
}

func (l *Ledger) searchPartition(id *wire.Partition) (int, bool) {
	return slices.BinarySearchFunc(l.head.Partitions, id, func(p *state.Partition, id *wire.Partition) int {
		return cmp.Or(cmp.Compare(p.Partition.Topic, id.Topic), cmp.Compare(p.Partition.Number, id.Number))
	})
}

// sameTopic reports whether two ids may be of one incarnation of a topic.
func sameTopic(a, b *wire.Partition) bool {
	return len(a.TopicId) == 0 || len(b.TopicId) == 0 || bytes.Equal(a.TopicId, b.TopicId)
}

// position decides where reading begins, and notices rewinds and gaps.
//
// An offset stays paired with the leader epoch that it was committed with. The
// worker has Kafka validate the pair, so whichever offset is chosen, a truncation
// below it is found.
func (l *Ledger) position(op *wire.Position) *wire.Start {
	p, known := l.partition(op.Partition)
	if l.noteTopic(p, op.Partition); !sameTopic(p.Partition, op.Partition) {
		l.gap(&wire.Gap{Partition: p.Partition, First: p.Committed, End: p.Committed, Reason: wire.GapRecreated})
		p.Committed, p.LeaderEpoch, p.ReplayUntil, p.Dead, p.IgnoreGroup, p.Truncation = 0, nil, 0, nil, true, nil
		forgetDeadLetters(p, 0)
	}
	p.Partition = op.Partition
	if l.v4() && (!known || p.Unseen) {
		p.Inherited, p.Unseen = op.LogEnd, false
	}
	if !known && op.FirstOffset != nil {
		if p.Committed, p.IgnoreGroup = *op.FirstOffset, true; p.Committed == 0 && !l.v4() {
			p.Committed = op.LogStart // before version 4, what was deleted before a receiver began was no gap
		}
	}

	defer l.wakeReaders(p)

	group, foreign := op.Committed, l.foreign(p, known, op)
	if !known && op.FirstOffset == nil && group != nil && op.Unfinished != nil && *op.Unfinished < *group {
		// The ledger that had recorded those files' chunks is lost. The commit's leader epoch holds for earlier offsets too.
		p.Committed, p.LeaderEpoch, p.IgnoreGroup = *op.Unfinished, op.LeaderEpoch, true
	}
	if foreign || p.IgnoreGroup || l.outdated(p, op) {
		group = nil
	}
	l.noteStart(p, known, group, op)
	// A worker may have been frozen since it read Kafka, while others went on.
	// Only a reading taken after the ledger's offset was known proves anything.
	if op.Told == nil && (op.LogEnd < p.Committed || group != nil && *group < p.Committed) {
		return &wire.Start{Offset: p.Committed, Again: true}
	}
	start, epoch, reached := p.Committed, p.LeaderEpoch, min(op.GetTold(), p.Committed)
	if group != nil {
		if *group < reached {
			p.ReplayUntil = max(p.ReplayUntil, p.Committed)
		}
		switch {
		case *group < reached && op.LeaderEpoch == nil:
			// An operator's tool commits no epoch. The ledger's holds for earlier offsets too.
			start = *group
		case *group < reached || *group > start || *group == start && op.LeaderEpoch != nil:
			start, epoch = *group, op.LeaderEpoch
		}
		reached = max(reached, *group)
	}
	// With an epoch, the worker finds exactly where the log was cut.
	if reached > op.LogEnd && (epoch == nil || start < reached) {
		l.gap(&wire.Gap{Partition: op.Partition, First: op.LogEnd, End: reached, Reason: wire.GapTruncated})
		start, epoch, p.ReplayUntil, p.Dead, p.IgnoreGroup = op.LogStart, nil, 0, nil, true
	}
	if unread := max(start, p.ReplayUntil); unread < op.LogStart {
		l.gap(&wire.Gap{Partition: op.Partition, First: unread, End: op.LogStart, Reason: wire.GapDeleted})
	}
	if l.guarantee() == wire.Guarantee_GUARANTEE_AT_MOST_ONCE {
		l.markAllStalled(reason.CommittedUnstaged)
	}
	if start < op.LogStart {
		start, epoch = op.LogStart, nil
	}
	p.Committed, p.LeaderEpoch, p.Read = start, epoch, 0
	return &wire.Start{Offset: start, LeaderEpoch: epoch, ReplayUntil: p.ReplayUntil, Foreign: foreign && p.Foreign.Time != 0}
}

// foreign reports whether the group's offset is another cluster's and must be
// ignored, because that cluster has read records which this one has not. A ledger
// that has no offset of its own takes the group over.
func (l *Ledger) foreign(p *state.Partition, known bool, op *wire.Position) bool {
	if op.Committed == nil || op.CommittedBy == "" || op.CommittedBy == l.head.Cluster || *op.Committed == p.Committed {
		return false
	}
	if p.Foreign.GetCluster() != op.CommittedBy || p.Foreign.GetOffset() != *op.Committed {
		p.Foreign = &state.ForeignOffset{Cluster: op.CommittedBy, Offset: *op.Committed}
		if known {
			p.Foreign.Time = l.head.Time // so one that was taken over is never shown
		}
	}
	return known
}

// outdated reports whether the group's offset is one that the ledger knows better
// than: it lies among truncated records, or it is this cluster's own and has fallen
// back, which means that Kafka lost commits and not that an operator moved it.
func (l *Ledger) outdated(p *state.Partition, op *wire.Position) bool {
	epoch := op.LeaderEpoch
	// An operator's tool commits no epoch. Until a commit has passed the cut, its offset may be one of the old log.
	if l.v4() && epoch == nil && op.CommittedBy == "" && p.Truncation != nil && p.Committed <= p.Truncation.First {
		epoch = p.Truncation.LeaderEpoch
	}
	return lostIn(p.Truncation, op.GetCommitted(), epoch) || op.CommittedBy == l.head.Cluster && op.GetCommitted() < p.Committed
}

func (l *Ledger) committed(op *wire.Committed) {
	for _, o := range op.Offsets {
		if o.Partition == nil {
			continue
		}
		p, _ := l.partition(o.Partition)
		if !sameTopic(p.Partition, o.Partition) || lostIn(p.Truncation, o.Offset, o.LeaderEpoch) {
			continue
		}
		if o.Offset > p.Committed || o.Offset == p.Committed && o.LeaderEpoch != nil {
			p.Committed, p.LeaderEpoch = o.Offset, o.LeaderEpoch
		}
		p.IgnoreGroup = false
		p.Dead = slices.DeleteFunc(p.Dead, func(offset int64) bool { return offset < p.Committed })
		l.wakeReaders(p)
	}
}
