package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/google/btree"

	"chunkline/coordinator/api"
	"chunkline/coordinator/ledger/internal/state"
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

// Stuck returns up to most generations whose tasks keep failing, or that have waited for a chunk
// for at least the given time. A held marker has all its chunks and no task, so it is neither.
func (r *Leader) Stuck(l *Ledger, after time.Duration, most int) (found []Stuck) {
	l.paths.failing.Ascend(func(t timer) bool {
		p := l.paths.active[t.path]
		found = append(found, Stuck{Generation: l.describe(p, p.Newest((*state.Generation).Live))})
		return len(found) < most
	})
	if len(r.workers) == 0 || r.workersOutage() != "" {
		return found // the missing chunks may well be in Kafka
	}
	for _, timers := range []*btree.BTreeG[timer]{l.paths.stalled, l.paths.idle} {
		timers.Ascend(func(t timer) bool {
			p, idle := l.paths.active[t.path], time.Duration(r.idleClock-t.at)
			if idle < after || len(found) >= most {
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

// IsNew reports whether the term began less than a lease ago, so that a worker that runs may not have been heard yet.
func (r *Leader) IsNew(l *Ledger, now time.Time) bool {
	return l.head.Settings == nil || int64(now.Sub(r.began)) < l.head.Settings.Lease
}

// Outage says why chunks that are in Kafka may not be getting to the store, or is empty.
func (r *Leader) Outage(l *Ledger, now time.Time) string {
	if len(r.workers) == 0 && !r.IsNew(l, now) {
		return "no worker is running"
	}
	return r.workersOutage()
}

func (r *Leader) workersOutage() string {
	for _, id := range slices.Sorted(maps.Keys(r.workers)) {
		if outage := r.workers[id].beat.Outage; outage != "" {
			return "worker " + id + " is waiting for " + outage
		}
	}
	return ""
}
