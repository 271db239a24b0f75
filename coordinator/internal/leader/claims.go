package leader

import (
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

// Admit reports whether a worker's lone claim should be committed now. If not, and wait is above 0,
// its turn comes after that time.
func (r *Leader) Admit(l *ledger.Ledger, s *wire.Submission, now time.Time) (admitted bool, wait time.Duration) {
	answered, canWait := l.Answers(s, r.Stamp(l, now))
	if canWait {
		wait = r.maintenance.take(now, !l.Working())
	}
	return answered && wait == 0, wait
}

const (
	maintenanceInterval = 20 * time.Millisecond // the least time between two tasks
	maintenanceBurst    = 8
	maintenanceRefill   = 250 * time.Millisecond // the time between tasks once the burst is spent
	// maintenanceLast is that time while no file is being worked on. No more events are about to come then, and a sender may be waiting for these.
	maintenanceLast = 50 * time.Millisecond
)

// limiter rate-limits maintenance tasks that are not urgent. Without it every few events
// would cost a log entry from each worker that is waiting, and a request to Kafka.
type limiter struct {
	last time.Time
	// refilled is when the whole burst will have been earned back.
	refilled time.Time
}

// take returns 0 if a task may be handed out now, and otherwise how long to wait.
func (p *limiter) take(now time.Time, last bool) time.Duration {
	if p.refilled.Before(now) {
		p.refilled = now
	}
	since, earned := now.Sub(p.last), p.refilled.Sub(now)-(maintenanceBurst-1)*maintenanceRefill
	wait := earned
	if last {
		wait = min(wait, maintenanceLast-since)
	}
	if wait = max(wait, maintenanceInterval-since); wait > 0 {
		return wait
	}
	if p.last = now; earned <= 0 {
		p.refilled = p.refilled.Add(maintenanceRefill)
	}
	return 0
}
