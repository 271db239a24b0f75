package ledger

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// maxRecent is how many gaps, and how many dead letters, are kept for display.
const maxRecent = 50

// gap records lost records. Nobody knows which files they were of, so every
// generation that still waits for chunks is taken to have stalled.
func (l *Ledger) gap(gap *wire.Gap) {
	if l.noteMissed(gap); gap.LeaderEpoch != nil && !l.truncate(gap) ||
		slices.ContainsFunc(l.head.RecentGaps, func(known *state.Gap) bool { return proto.Equal(known.Gap, gap) }) {
		return
	}
	if p, _ := l.partition(gap.Partition); gap.Reason == wire.GapTruncated && sameTopic(p.Partition, gap.Partition) {
		// Other records now take these offsets.
		p.Committed, p.LeaderEpoch, p.ReplayUntil, p.Dead = min(p.Committed, gap.First), nil, 0, nil
		forgetDeadLetters(p, gap.First)
	}
	l.head.Gaps++
	l.openGap()
	l.head.RecentGaps = appendRecent(l.head.RecentGaps, &state.Gap{Gap: gap, Time: l.head.Time})
	l.markAllStalled(reason.Gap(gap))
	l.wake(l.paths.markers)
}

// truncate takes the ledger's offset back to where the log was cut, and reports
// whether the truncation is news. Several workers may find the same one, each
// knowing of a different number of lost records.
func (l *Ledger) truncate(gap *wire.Gap) bool {
	p, _ := l.partition(gap.Partition)
	if !sameTopic(p.Partition, gap.Partition) {
		return false
	}
	if p.GetLeaderEpoch() <= *gap.LeaderEpoch {
		p.Committed = min(p.Committed, gap.First)
	}
	for _, known := range l.head.RecentGaps {
		k := known.Gap
		if k.LeaderEpoch == nil || !samePartition(k.Partition, gap.Partition) || k.First != gap.First || *k.LeaderEpoch < *gap.LeaderEpoch && k.End != gap.End {
			continue
		}
		if gap.End > k.End && *gap.LeaderEpoch == *k.LeaderEpoch {
			known.Gap, p.Truncation = gap, gap
		}
		return false
	}
	p.Truncation, p.ReplayUntil = gap, min(p.ReplayUntil, gap.First)
	p.Dead = slices.DeleteFunc(p.Dead, func(offset int64) bool { return offset >= gap.First })
	p.Counted = min(p.Counted, gap.First)
	return true
}

func samePartition(a, b *wire.Partition) bool {
	return a.Topic == b.Topic && a.Number == b.Number && sameTopic(a, b)
}

// lostIn reports whether an offset was committed after reading records that a
// truncation, which may be nil, has removed.
func lostIn(truncation *wire.Gap, offset int64, epoch *int32) bool {
	return epoch != nil && offset > truncation.GetFirst() && offset <= truncation.GetEnd() && *epoch <= truncation.GetLeaderEpoch()
}

func (l *Ledger) markAllStalled(why string) {
	l.editLive(func(g *state.Generation) bool { return g.StallReason == "" && !g.Complete() },
		func(_ *state.Path, g *state.Generation) { g.StallReason, g.Progress = why, l.head.IdleClock })
}

// clearStall is for a generation that has just got a new chunk. Its sender is
// at work, so it gets the usual time again, unless a chunk before that one is missing.
func (l *Ledger) clearStall(g *state.Generation) {
	recorded := g.RecordedChunks()
	if l.v3() && recorded.Covers(0, max(recorded.End(), wire.Ranges(g.Dead).End())) {
		g.StallReason = ""
	}
}

func appendRecent[T *state.Gap | *state.DeadLetter | *state.Replacement](list []T, item T) []T {
	return append(slices.Delete(list, 0, max(0, len(list)+1-maxRecent)), item)
}
