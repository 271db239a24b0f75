package producer

import (
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"chunkline/source/timetable"
)

// burstsPerSecond is how many bursts a second's worth of the rate limit is split into.
const burstsPerSecond = 20

// Limiter is a sender's rate limit, which all its connections share. A nil Limiter sets none.
type Limiter struct {
	log *slog.Logger

	mu     sync.Mutex
	table  timetable.Table
	limit  int64
	bucket *rate.Limiter // nil while limit is 0
}

// NewLimiter returns a limiter that follows a timetable, in local time.
func NewLimiter(table timetable.Table, log *slog.Logger) *Limiter {
	l := &Limiter{log: log, table: table}
	if len(table) == 1 { // a limit that never changes is no news
		l.adopt(table[0].Limit)
	}
	return l
}

// Follow replaces the timetable. It also holds for the rest of a request that is being written under a limit.
func (l *Limiter) Follow(table timetable.Table) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.table = table
}

// at returns the limit at a time, and its token bucket, which is nil if there is no limit.
func (l *Limiter) at(now time.Time) (int64, *rate.Limiter) {
	if l == nil {
		return 0, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if limit := l.table.LimitAt(now); limit != l.limit {
		if l.adopt(limit); limit == 0 {
			l.log.Info("sending without a rate limit")
		} else {
			l.log.Info("sending under a rate limit", "bytes_per_second", limit)
		}
	}
	return l.limit, l.bucket
}

func (l *Limiter) adopt(limit int64) {
	if l.limit, l.bucket = limit, nil; limit > 0 {
		l.bucket = rate.NewLimiter(rate.Limit(limit), int(min(max(limit/burstsPerSecond, 512), 1<<30)))
	}
}
