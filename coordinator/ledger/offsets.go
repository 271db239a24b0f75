package ledger

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
)

// recent is how many gaps, and how many dead letters, are kept for display.
const recent = 50

func (l *Ledger) partition(id *wire.Partition) *state.Partition {
	i, known := slices.BinarySearchFunc(l.head.Partitions, id, func(p *state.Partition, id *wire.Partition) int {
		return cmp.Or(cmp.Compare(p.Partition.Topic, id.Topic), cmp.Compare(p.Partition.Number, id.Number))
	})
	if !known {
		l.head.Partitions = slices.Insert(l.head.Partitions, i, &state.Partition{Partition: id})
	}
	return l.head.Partitions[i]
}

// sameTopic reports whether two ids may be of one incarnation of a topic.
func sameTopic(a, b *wire.Partition) bool {
	return len(a.TopicId) == 0 || len(b.TopicId) == 0 || bytes.Equal(a.TopicId, b.TopicId)
}

// position decides where reading begins, and notices rewinds and gaps.
func (l *Ledger) position(op *wire.Position) *wire.Start {
	p := l.partition(op.Partition)
	if !sameTopic(p.Partition, op.Partition) {
		l.gap(&wire.Gap{Partition: p.Partition, First: p.Committed, End: p.Committed, Reason: wire.GapRecreated})
		p.Committed, p.ReplayUntil, p.Dead, p.Overrule = 0, 0, nil, true
	}
	p.Partition = op.Partition

	group := op.Committed
	if p.Overrule {
		group = nil
	}
	// A worker may have been frozen since it read Kafka, while others went on.
	// Only a reading taken after the ledger's offset was known proves anything.
	if op.Told == nil && (op.LogEnd < p.Committed || group != nil && *group < p.Committed) {
		return &wire.Start{Offset: p.Committed, Again: true}
	}
	start, reached := p.Committed, min(op.GetTold(), p.Committed)
	if group != nil {
		if start = max(start, *group); *group < reached {
			start, p.ReplayUntil = *group, max(p.ReplayUntil, p.Committed)
		}
		reached = max(reached, *group)
	}
	if reached > op.LogEnd {
		l.gap(&wire.Gap{Partition: op.Partition, First: op.LogEnd, End: reached, Reason: wire.GapTruncated})
		start, p.ReplayUntil, p.Dead, p.Overrule = op.LogStart, 0, nil, true
	}
	if unread := max(start, p.ReplayUntil); unread < op.LogStart {
		l.gap(&wire.Gap{Partition: op.Partition, First: unread, End: op.LogStart, Reason: wire.GapDeleted})
	}
	if l.guarantee() == wire.Guarantee_GUARANTEE_AT_MOST_ONCE {
		l.suspectAll("a worker may have stopped after committing chunks that it had not staged (at-most-once)")
	}
	p.Committed = max(start, op.LogStart)
	return &wire.Start{Offset: p.Committed, ReplayUntil: p.ReplayUntil}
}

func (l *Ledger) committed(op *wire.Committed) {
	for _, o := range op.Offsets {
		if o.Partition == nil {
			continue
		}
		if p := l.partition(o.Partition); sameTopic(p.Partition, o.Partition) {
			p.Committed, p.Overrule = max(p.Committed, o.Offset), false
			p.Dead = slices.DeleteFunc(p.Dead, func(offset int64) bool { return offset < p.Committed })
		}
	}
}

// gap records lost records. Nobody knows which files they were of, so every
// generation that still waits for chunks becomes suspect.
func (l *Ledger) gap(gap *wire.Gap) {
	if slices.ContainsFunc(l.head.RecentGaps, func(known *state.Gap) bool { return proto.Equal(known.Gap, gap) }) {
		return
	}
	if p := l.partition(gap.Partition); gap.Reason == wire.GapTruncated && sameTopic(p.Partition, gap.Partition) {
		// Other records now take these offsets.
		p.Committed, p.ReplayUntil, p.Dead = min(p.Committed, gap.First), 0, nil
	}
	l.head.Gaps++
	l.head.RecentGaps = appendRecent(l.head.RecentGaps, &state.Gap{Gap: gap, Time: l.head.Time})
	l.suspectAll(suspicion(gap))
}

func (l *Ledger) suspectAll(why string) {
	l.editLive(func(g *state.Generation) bool { return g.Suspicion == "" && !complete(g) },
		func(_ *state.Path, g *state.Generation) { g.Suspicion, g.Progress = why, l.head.IdleClock })
}

func suspicion(gap *wire.Gap) string {
	return fmt.Sprintf("records of %s partition %d were lost from Kafka (%s)", gap.Partition.Topic, gap.Partition.Number, gap.Reason)
}

func (l *Ledger) deadLetter(op *wire.DeadLetter) {
	source := l.partition(op.Partition)
	i, counted := slices.BinarySearch(source.Dead, op.Offset)
	if counted || op.Offset < max(source.Committed, source.ReplayUntil) {
		return
	}
	source.Dead = slices.Insert(source.Dead, i, op.Offset)
	l.head.DeadLetters++
	l.head.RecentDeadLetters = appendRecent(l.head.RecentDeadLetters, &state.DeadLetter{Letter: op, Time: l.head.Time})
	if op.Key == nil {
		return
	}
	l.edit(op.Key.Path, func(p *state.Path) {
		g, err := l.admit(p, op.Key)
		if err != nil || closed(g) || g.State == state.State_STATE_MERGING {
			return
		}
		if op.Index != nil {
			if wire.Ranges(g.Recorded).Has(*op.Index) || g.File.End != nil && *op.Index >= g.File.End.Chunks {
				return
			}
			g.Dead = wire.Ranges(g.Dead).With(*op.Index, *op.Index+1)
		}
		g.Suspicion = fmt.Sprintf("the record at %s partition %d offset %d is a dead letter (%s)",
			op.Partition.Topic, op.Partition.Number, op.Offset, op.Reason)
		l.fail(p, g, g.Suspicion)
	})
}

func appendRecent[T *state.Gap | *state.DeadLetter | *state.Replacement](list []T, item T) []T {
	return append(slices.Delete(list, 0, max(0, len(list)+1-recent)), item)
}
