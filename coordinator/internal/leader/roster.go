package leader

import (
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
	"chunkline/source/roster"
)

// The leader makes the site's roster entries, and hands them to one worker in the reply to its heartbeat. None of that
// is in the log, so an idle site costs the coordinators nothing.

// issue is the roster entries that were made last.
type issue struct {
	standing standing
	renewAt  time.Time
	entries  *wire.Roster
}

// standing is what, if it changes, calls for new entries at once.
type standing struct {
	ledger.Standing
	writer   string
	caughtUp bool
	problems int
}

// rosterFor returns the entries that a worker is to write, or nil.
func (r *Leader) rosterFor(l *ledger.Ledger, beat *wire.Beat, now time.Time) *wire.Roster {
	current := standing{Standing: l.Standing(), caughtUp: r.caughtUp()}
	fewest := 0 // the writer's problems, since a worker that has some may be unable to reach Kafka
	for _, id := range slices.Sorted(maps.Keys(r.workers)) {
		problems := len(r.workers[id].beat.Problems)
		if current.problems += problems; current.writer == "" || problems < fewest {
			current.writer, fewest = id, problems
		}
	}
	if beat.Worker != current.writer {
		return nil
	}
	if changed := current != r.issued.standing; changed || !now.Before(r.issued.renewAt) {
		wait := min(roster.RenewEvery, 3*time.Duration(l.Terms().Lease))
		if changed {
			wait /= 10 // the offsets that go with a change are committed a moment later
		}
		r.issued = issue{current, now.Add(wait), &wire.Roster{Made: now.UnixNano()}}
		for _, e := range r.Roster(l, now) {
			if value, err := roster.Encode(e); err == nil { // it fails only for a pipeline without a group
				r.issued.entries.Entries = append(r.issued.entries.Entries, value)
			}
		}
	}
	if len(r.issued.entries.Entries) == 0 || beat.RosterMade == r.issued.entries.Made {
		return nil
	}
	return r.issued.entries
}

// Roster returns the site's entries, one for each topic, without what only a worker knows.
func (r *Leader) Roster(l *ledger.Ledger, now time.Time) []roster.Entry {
	status := l.Status()
	r.ShowWorkers(l, &status, now)
	problems, entries := r.Problems(l, status, "", now), l.Roster()
	ends := map[partition]int64{}
	for _, s := range r.workers {
		for _, reading := range s.beat.Readings {
			id := partition{reading.Topic, reading.Partition}
			ends[id] = max(ends[id], reading.End)
		}
	}
	for i := range entries {
		e := &entries[i]
		e.Written, e.CaughtUp, e.Problems = now.UTC(), r.caughtUp(), problems
		for j := range e.Partitions {
			p := &e.Partitions[j]
			p.End = max(p.End, ends[partition{e.Topic, p.Number}])
		}
	}
	return entries
}
