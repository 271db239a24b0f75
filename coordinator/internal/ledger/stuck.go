package ledger

import (
	"time"

	"github.com/google/btree"

	"chunkline/coordinator/api"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// stuckFailures is how many tasks in a row must fail for their file to be stuck. The
// backoff between them adds up to about eight seconds.
const stuckFailures = 6

// Stuck is a generation that is not getting any further.
type Stuck struct {
	api.Generation
	// Idle is how long it has had no chunk while the group had caught up. It is 0 if its tasks keep failing.
	Idle time.Duration
}

// Failing returns up to most generations whose tasks keep failing.
func (l *Ledger) Failing(most int) (found []Stuck) {
	l.paths.failing.Ascend(func(t timer) bool {
		p := l.paths.active[t.path]
		found = append(found, Stuck{Generation: l.describe(p, p.Newest((*state.Generation).Live))})
		return len(found) < most
	})
	return found
}

// Idle returns up to most other generations that have waited for a chunk for the time that
// the settings allow. A held marker has all its chunks, so it is not among them.
func (l *Ledger) Idle(at Stamp, most int) (found []Stuck) {
	for _, timers := range []*btree.BTreeG[timer]{l.paths.stalled, l.paths.idle} {
		timers.Ascend(func(t timer) bool {
			p, idle := l.paths.active[t.path], time.Duration(at.IdleClock-t.at)
			if idle < time.Duration(l.stuckAfter()) || len(found) >= most {
				return false
			}
			if p.Failures < stuckFailures {
				found = append(found, Stuck{l.describe(p, p.Generations[t.number]), idle})
			}
			return true
		})
	}
	return found
}

// CountStuck counts the generations that Failing and, if idle is set, Idle would return. It stops counting idle ones at most.
func (l *Ledger) CountStuck(at Stamp, idle bool, most int) int {
	n := l.paths.failing.Len()
	for _, timers := range []*btree.BTreeG[timer]{l.paths.stalled, l.paths.idle} {
		timers.Ascend(func(t timer) bool {
			if !idle || at.IdleClock-t.at < l.stuckAfter() || n >= most {
				return false
			}
			if l.paths.active[t.path].Failures < stuckFailures {
				n++
			}
			return true
		})
	}
	return n
}
