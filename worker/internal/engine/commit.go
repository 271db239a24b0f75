package engine

import (
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
)

const (
	commitInterval = 500 * time.Millisecond
	commitHaste    = 10 * time.Millisecond // while writes wait for a commit
)

func (e *Engine) uncommitted() []Offset {
	var offsets []Offset
	for _, p := range e.partitions {
		if next := p.committable(); next > p.committed {
			offsets = append(offsets, Offset{p.Assignment, next, p.leaderEpoch, p.committed, p.began, p.truncations})
		}
	}
	return offsets
}

// commitOffsets commits to Kafka and then tells the ledger. In that order, the
// ledger's offset is never ahead of the group's unless someone moved the group back.
func (e *Engine) commitOffsets() {
	interval := commitInterval
	if slices.ContainsFunc(e.partitions, func(p *partition) bool { return p.wanted > max(0, p.committed) }) {
		interval = commitHaste
	}
	if !e.commit.due(e.now, interval) {
		return
	}
	offsets := e.uncommitted()
	if len(offsets) == 0 {
		return
	}
	e.repeat(&e.commit, func() func() {
		var acknowledged []Offset
		offsets, err := e.floored(offsets)
		if err == nil && len(offsets) > 0 {
			acknowledged, err = e.Kafka.Commit(e.ctx, offsets)
		}
		if err != nil {
			e.Log.Debug("offsets were not committed", "error", err)
		}
		if len(acknowledged) > 0 {
			told := &wire.Committed{}
			for _, o := range acknowledged {
				told.Offsets = append(told.Offsets, &wire.Committed_Offset{Partition: o.wire(), Offset: o.Next, LeaderEpoch: wireEpoch(o.LeaderEpoch)})
			}
			_, _ = e.submit(e.ctx, &wire.Op{Kind: &wire.Op_Committed{Committed: told}}) // fails only as the engine stops
		}
		return func() {
			e.commitFailed = err != nil
			if e.policy.ahead {
				e.scanned = time.Time{} // chunks may be cleared now
			}
			for _, o := range acknowledged {
				if i, owned := e.position(o.Partition); owned && e.partitions[i].Serial == o.Serial && e.partitions[i].truncations == o.truncations {
					e.partitions[i].committed = min(o.Next, e.partitions[i].next)
				}
			}
		}
	})
}
