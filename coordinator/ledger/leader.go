package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
)

// Leader is what only the leader knows, in memory and for one term: when it
// last heard from each worker and of each lease. It turns the passing of time
// into commands. A new Leader has heard of nothing, so it lets a full lease
// pass before it declares one expired.
type Leader struct {
	began     time.Time
	clock     int64 // the ledger's, when the term began
	idleClock int64
	ticked    time.Time

	renewals map[uint64]renewal
	workers  map[string]*sighting
}

type renewal struct {
	at            time.Time
	confirmations uint32
}

type sighting struct {
	at   time.Time
	beat *wire.Beat
}

// NewLeader begins a term. The ledger must have applied all earlier terms.
func NewLeader(l *Ledger, now time.Time) *Leader {
	return &Leader{
		began: now, ticked: now, clock: l.head.Clock, idleClock: l.head.IdleClock,
		renewals: map[uint64]renewal{}, workers: map[string]*sighting{},
	}
}

func (r *Leader) clockAt(now time.Time) int64 { return r.clock + int64(now.Sub(r.began)) }

// Stamp is what the leader adds to a command: its clocks, and the format that is switched on.
type Stamp struct {
	time, clock, idleClock int64
	format                 uint32
}

// Stamp returns the stamp for a command.
func (r *Leader) Stamp(l *Ledger, now time.Time) Stamp {
	return Stamp{now.UnixNano(), r.clockAt(now), r.idleClock, l.Version()}
}

// Entry returns the log entry for a submission. One that names no version is in the ledger's format.
func (t Stamp) Entry(s *wire.Submission) []byte {
	return encode(&wire.Command{
		Version: cmp.Or(s.Version, t.format), Time: t.time, Clock: t.clock, IdleClock: t.idleClock,
		Epoch: s.Epoch, Worker: s.Worker, Ops: s.Ops,
	})
}

// Answers reports whether a claim would now get an answer worth a log entry.
func (r *Leader) Answers(l *Ledger, s *wire.Submission, claim *wire.Claim, now time.Time) bool {
	_, _, work := l.nextWork(claim, r.clockAt(now))
	return s.Epoch != l.head.Epoch || l.outdatedWorker(s.Worker, s.Version) || work || l.hasGranted(request{s.Worker, claim.Request})
}

// Unhurried reports whether all that a claim would now get is a maintenance task with less
// than a full load. One claim is then enough, and that task gains by waiting.
func (r *Leader) Unhurried(l *Ledger, s *wire.Submission, claim *wire.Claim, now time.Time) bool {
	clock := r.clockAt(now)
	maintenance, _, _ := l.nextWork(claim, clock)
	_, tasks := expired(l.paths.due, clock)
	return maintenance != nil && !tasks && len(l.head.Events) < maxNotices && len(l.head.Garbage) < maxRemoval &&
		s.Epoch == l.head.Epoch && !l.hasGranted(request{s.Worker, claim.Request})
}

// Heartbeat renews the leases that a worker says it is working on. One that it
// does not name, say because the grant never reached it, expires.
func (r *Leader) Heartbeat(l *Ledger, beat *wire.Beat, now time.Time) *wire.BeatReply {
	reply := &wire.BeatReply{Terms: l.terms()}
	if beat.Epoch != l.head.Epoch {
		return reply
	}
	r.workers[beat.Worker] = &sighting{now, beat}
	if beat.Leaving {
		delete(r.workers, beat.Worker)
	}
	reply.Retries, reply.Floors = l.retriesOf(beat.Readings), l.paths.watermarks.lowest()
	leases := l.allLeases()
	for _, token := range beat.Tokens {
		i, held := slices.BinarySearchFunc(leases, token, func(lease *state.Lease, token uint64) int { return cmp.Compare(lease.Token, token) })
		if held {
			r.renewals[token] = renewal{now, leases[i].Confirmations}
		} else {
			reply.Lost = append(reply.Lost, token)
		}
	}
	return reply
}

// Tick lets time pass. It returns what to commit, or nil.
func (r *Leader) Tick(l *Ledger, now time.Time) *wire.Submission {
	lease := time.Duration(l.head.Settings.GetLease())
	maps.DeleteFunc(r.workers, func(_ string, s *sighting) bool { return now.Sub(s.at) > lease })
	if r.caughtUp() {
		r.idleClock += int64(now.Sub(r.ticked))
	}
	r.ticked = now

	s := &wire.Submission{}
	renewals := make(map[uint64]renewal, len(r.renewals))
	for _, lease := range l.allLeases() {
		last, seen := r.renewals[lease.Token]
		if !seen || last.confirmations != lease.Confirmations {
			last = renewal{now, lease.Confirmations}
		}
		renewals[lease.Token] = last
		if now.Sub(last.at) > time.Duration(lease.Duration) {
			s.Ops = append(s.Ops, &wire.Op{Kind: &wire.Op_Lapse{Lapse: &wire.Lapse{Token: lease.Token, Confirmations: lease.Confirmations}}})
		}
	}
	r.renewals = renewals

	_, _, expiry := l.nextExpiry(r.idleClock)
	_, stuck := l.nextStuck(r.idleClock)
	_, forgetting := l.nextForgotten(now.UnixNano())
	// The clocks are committed now and then, so that a new leader loses little of them.
	stale := r.clockAt(now)-l.head.Clock > l.leases(4)
	if len(s.Ops) > 0 || expiry || stuck || forgetting || stale || l.markersDue(r.clockAt(now)) {
		return s
	}
	return nil
}

// caughtUp reports whether every partition has a healthy reader at its end.
// Only then does the absence of a chunk say anything about its sender.
func (r *Leader) caughtUp() bool {
	type partition struct {
		topic  string
		number int32
	}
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

// Workers describes the workers heard from within a lease.
func (r *Leader) Workers(l *Ledger) []api.Worker {
	tasks := map[string]int{}
	for _, lease := range l.allLeases() {
		tasks[lease.Worker]++
	}
	workers := []api.Worker{}
	for _, id := range slices.Sorted(maps.Keys(r.workers)) {
		s := r.workers[id]
		w := api.Worker{
			ID: id, LastSeen: s.at.UTC(), Bytes: s.beat.Bytes, Tasks: tasks[id],
			Problems: s.beat.Problems, Warnings: s.beat.Warnings, Store: s.beat.Store, Partitions: []api.Partition{},
		}
		for _, reading := range s.beat.Readings {
			w.Partitions = append(w.Partitions, api.Partition{Topic: reading.Topic, Partition: reading.Partition, Lag: reading.Lag})
			w.Lag += reading.Lag
		}
		workers = append(workers, w)
	}
	return workers
}

// allLeases returns the live leases by token.
func (l *Ledger) allLeases() []*state.Lease {
	leases := make([]*state.Lease, 0, len(l.paths.leases)+2)
	for _, p := range l.paths.leases {
		leases = append(leases, p.Lease)
	}
	for _, n := range l.runs.leased {
		leases = append(leases, l.head.Runs[n].Lease)
	}
	for _, maintenance := range l.maintenanceTasks() {
		if maintenance.Lease != nil {
			leases = append(leases, maintenance.Lease)
		}
	}
	slices.SortFunc(leases, func(a, b *state.Lease) int { return cmp.Compare(a.Token, b.Token) })
	return leases
}
