// Package leader is what only the leading coordinator knows, in memory and for one term: when it
// last heard from each worker and of each lease. It turns the passing of time into commands for
// the ledger, and says what is wrong with the pipeline.
//
// Like the ledger it reads no clock and does no I/O, and it is not safe for concurrent use.
package leader

import (
	"cmp"
	"slices"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

// Leader is one term. A new one has heard of nothing, so it lets a full lease pass before it
// declares one expired.
type Leader struct {
	began, ticked time.Time
	clock         int64 // the ledger's, when the term began
	idleClock     int64

	renewals    map[uint64]renewal
	workers     map[string]*sighting // heard within a lease
	waiting     map[string]*sighting // the same, of those that have not joined
	attendees   map[string]*attendee
	maintenance limiter
	issued      issue
}

type renewal struct {
	at            time.Time
	confirmations uint32
}

type sighting struct {
	at   time.Time
	beat *wire.Beat
}

type partition struct {
	topic  string
	number int32
}

// New begins a term. The ledger must have applied all earlier terms.
func New(l *ledger.Ledger, now time.Time) *Leader {
	last := l.Stamp()
	stored, _ := l.Attendance()
	return &Leader{
		began: now, ticked: now, clock: last.Clock, idleClock: last.IdleClock,
		renewals: map[uint64]renewal{}, workers: map[string]*sighting{}, waiting: map[string]*sighting{}, attendees: inherit(stored, now),
	}
}

// Stamp returns the stamp for a command that is made now.
func (r *Leader) Stamp(l *ledger.Ledger, now time.Time) ledger.Stamp {
	return ledger.Stamp{Time: now.UnixNano(), Clock: r.clock + int64(now.Sub(r.began)), IdleClock: r.idleClock, Format: l.Version()}
}

// Heartbeat renews the leases that a worker says it is working on. One that it
// does not name, say because the grant never reached it, expires.
func (r *Leader) Heartbeat(l *ledger.Ledger, beat *wire.Beat, now time.Time) *wire.BeatReply {
	reply := &wire.BeatReply{Terms: l.Terms()}
	if beat.Waiting != "" {
		r.attendWaiting(beat, now)
		return reply
	}
	if beat.Epoch != reply.Terms.Epoch {
		return reply
	}
	r.attend(beat, now)
	reply.Retries, reply.Watermarks, reply.Awaited = l.Retries(beat.Readings), l.Watermarks(), l.Awaited()
	reply.Roster = r.rosterFor(l, beat, now)
	leases := l.Leases()
	for _, token := range beat.Tokens {
		i, held := slices.BinarySearchFunc(leases, token, func(lease *ledger.Lease, token uint64) int { return cmp.Compare(lease.Token, token) })
		if held {
			r.renewals[token] = renewal{now, leases[i].Confirmations}
		} else {
			reply.Lost = append(reply.Lost, token)
		}
	}
	return reply
}

// Tick lets time pass. It returns what to commit, or nil.
func (r *Leader) Tick(l *ledger.Ledger, now time.Time) *wire.Submission {
	r.noteAbsences(time.Duration(l.Terms().Lease), now)
	if r.caughtUp() {
		r.idleClock += int64(now.Sub(r.ticked))
	}
	r.ticked = now

	s := &wire.Submission{}
	renewals := make(map[uint64]renewal, len(r.renewals))
	for _, lease := range l.Leases() {
		last, seen := r.renewals[lease.Token]
		if !seen || last.confirmations != lease.Confirmations {
			last = renewal{now, lease.Confirmations}
		}
		renewals[lease.Token] = last
		if now.Sub(last.at) > time.Duration(lease.Duration) {
			s.Ops = append(s.Ops, &wire.Op{Kind: &wire.Op_LeaseExpiry{LeaseExpiry: &wire.LeaseExpiry{Token: lease.Token, Confirmations: lease.Confirmations}}})
		}
	}
	r.renewals = renewals

	if len(s.Ops) > 0 || l.Due(r.Stamp(l, now)) {
		return s
	}
	return nil
}

// caughtUp reports whether every partition has a healthy reader at its end.
// Only then does the absence of a chunk say anything about its sender.
func (r *Leader) caughtUp() bool {
	read, all := map[partition]bool{}, int32(1)
	for _, s := range r.workers {
		all = max(all, s.beat.Partitions)
		for _, reading := range s.beat.Readings {
			if reading.CaughtUp && len(s.beat.Problems) == 0 {
				read[partition{reading.Topic, reading.Partition}] = true
			}
		}
	}
	return len(read) >= int(all)
}

// DeadLetters describes the partitions that have had retryable dead letters, with what the workers know of their retention.
func (r *Leader) DeadLetters(l *ledger.Ledger) api.DeadLetters {
	list := l.DeadLetters()
	for i := range list.Partitions {
		shown := &list.Partitions[i]
		for _, s := range r.workers {
			for _, reading := range s.beat.Readings {
				if reading.Topic == shown.Topic && reading.Partition == shown.Partition {
					shown.LogStart, shown.NearRetention = max(shown.LogStart, reading.LogStart), max(shown.NearRetention, reading.NearRetention)
				}
			}
		}
	}
	return list
}
