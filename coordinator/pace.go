package coordinator

import "time"

const (
	choreInterval = 20 * time.Millisecond // always
	choreBurst    = 8
	choreRefill   = 250 * time.Millisecond // once the burst is spent
)

// chorePace spaces out unhurried chores. Without it every few events would cost
// a log entry from each worker that is waiting, and a request to Kafka.
type chorePace struct {
	last time.Time
	// rested is when the whole burst will have been earned back.
	rested time.Time
}

// take takes a turn and returns 0, or else returns how long it is until the next.
func (p *chorePace) take(now time.Time) time.Duration {
	if p.rested.Before(now) {
		p.rested = now
	}
	if wait := max(choreInterval-now.Sub(p.last), p.rested.Sub(now)-(choreBurst-1)*choreRefill); wait > 0 {
		return wait
	}
	p.last, p.rested = now, p.rested.Add(choreRefill)
	return 0
}
