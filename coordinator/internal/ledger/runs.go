package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/google/btree"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// An executor's runs are apart from their paths, so that one which keeps
// failing holds up no later generation.
const (
	firstRunBackoff = int64(time.Second)
	maxRunBackoff   = int64(5 * time.Minute)
	maxRetryAfter   = int64(time.Hour)
)

// runIndex is derived from the header's runs.
type runIndex struct {
	due     *btree.BTreeG[timer]
	failing *btree.BTreeG[timer] // by number
	leased  map[uint64]uint64    // numbers, by token
}

func newRunIndex() runIndex {
	return runIndex{due: newTimers(), failing: newTimers(), leased: map[uint64]uint64{}}
}

func (l *Ledger) enterRun(n uint64, r *state.Run) {
	x := l.runs
	l.holdOffsets(r.Queued, +1)
	l.paths.countGrant(r.Lease, +1)
	if r.Due != 0 {
		x.due.ReplaceOrInsert(timer{at: r.Due, number: int(n)})
	}
	if r.Failures > 0 {
		x.failing.ReplaceOrInsert(timer{number: int(n)})
	}
	if r.Lease != nil {
		x.leased[r.Lease.Token] = n
	}
}

func (l *Ledger) leaveRun(n uint64, r *state.Run) {
	x := l.runs
	l.holdOffsets(r.Queued, -1)
	l.paths.countGrant(r.Lease, -1)
	x.due.Delete(timer{at: r.Due, number: int(n)})
	x.failing.Delete(timer{number: int(n)})
	delete(x.leased, r.Lease.GetToken())
}

func (l *Ledger) runNumbers() []uint64 { return slices.Sorted(maps.Keys(l.head.Runs)) }

func (l *Ledger) addRun(r *state.Run) {
	if l.head.Runs == nil {
		l.head.Runs = map[uint64]*state.Run{}
	}
	l.head.LastRun++
	l.head.Runs[l.head.LastRun] = r
	l.enterRun(l.head.LastRun, r)
}

func (l *Ledger) editRun(n uint64, change func(*state.Run)) {
	r := l.head.Runs[n]
	l.leaveRun(n, r)
	change(r)
	l.enterRun(n, r)
}

func (l *Ledger) removeRun(n uint64) {
	l.leaveRun(n, l.head.Runs[n])
	delete(l.head.Runs, n)
}

func (l *Ledger) grantRun(n, request uint64) {
	l.editRun(n, func(r *state.Run) { r.Lease, r.Due = l.newLease(wire.Task_KIND_RUN, request), 0 })
}

func runTask(r *state.Run) *wire.Task {
	task := newTask(r.Lease)
	task.Executor, task.Events = r.Executor, []*wire.Event{r.Queued.Event}
	return task
}

func (l *Ledger) finishRun(op *wire.Finish) {
	n, leased := l.runs.leased[op.Token]
	switch {
	case !leased:
	case op.GetDone() != nil:
		l.removeRun(n)
	default:
		l.editRun(n, func(r *state.Run) {
			r.Lease, r.Due = nil, l.head.Clock
			if op.GetTaskError() == nil {
				return // it was handed back unstarted
			}
			r.Due += l.runBackoff(r, op)
			r.Failures, r.Error = r.Failures+1, op.GetTaskError().Reason
			if l.guarantee() == wire.Guarantee_GUARANTEE_AT_MOST_ONCE || op.GetTaskError().Park {
				r.Due = 0
			}
		})
	}
}

// runBackoff returns how long a run that has just failed waits. Jitter of up to a
// quarter keeps runs that failed together from coming back together. Every replica
// must draw the same, so it is a multiplicative hash of the lease's token.
func (l *Ledger) runBackoff(r *state.Run, op *wire.Finish) int64 {
	wait := max(min(firstRunBackoff<<min(r.Failures, 16), maxRunBackoff), min(op.GetTaskError().RetryAfter, maxRetryAfter))
	if l.v3() {
		wait += wait / 4 / 1024 * int64(op.Token*0x9e3779b97f4a7c15>>54)
	}
	return wait
}

func (l *Ledger) intervene(op *wire.Intervene) (count int64) {
	for _, n := range l.runNumbers() {
		r := l.head.Runs[n]
		if r.Failures == 0 || op.EventId != "" && op.EventId != r.Queued.Event.Id {
			continue
		}
		if count++; op.Drop {
			l.removeRun(n)
		} else if r.Lease == nil {
			l.editRun(n, func(r *state.Run) { r.Due = l.head.Clock })
		}
	}
	return count
}

func (l *Ledger) showRuns() api.Runs {
	runs := api.Runs{Pending: len(l.head.Runs), Failing: l.runs.failing.Len()}
	l.runs.failing.Ascend(func(t timer) bool {
		r := l.head.Runs[uint64(t.number)]
		runs.Failures = append(runs.Failures, api.Run{
			EventID: r.Queued.Event.Id, Executor: r.Executor, Path: r.Queued.Event.Path,
			Attempts: int(r.Failures), Error: r.Error, Parked: r.Due == 0 && r.Lease == nil,
		})
		return len(runs.Failures) < maxRecent
	})
	return runs
}
