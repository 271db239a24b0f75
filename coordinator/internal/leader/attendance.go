package leader

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
)

// A worker whose heartbeats cease without a clean stop is gone. It stays in the status until a worker that arrives after
// its last heartbeat replaces it, or an operator dismisses it. The ledger stores who has arrived and not left, so the
// next leader misses the same workers, also one that died together with this leader.

// maxGone bounds the workers that are remembered as gone.
const maxGone = 100

// attendee is a worker that has arrived and has not left cleanly.
type attendee struct {
	id      string
	arrived time.Time
	// No heartbeat has come since silentSince. Unless seenThen is set, that is only when a term began.
	silentSince time.Time
	seenThen    bool
	gone        bool
	replaces    bool // it has taken a gone worker's place, and can take no other's
}

func inherit(stored *wire.Attendance, began time.Time) map[string]*attendee {
	attendees := map[string]*attendee{}
	for _, w := range stored.GetWorkers() {
		a := &attendee{id: w.Id, arrived: time.Unix(0, w.Arrived), silentSince: began, gone: w.Gone, replaces: w.Replaces}
		if w.SilentSince != 0 {
			a.silentSince, a.seenThen = time.Unix(0, w.SilentSince), w.SeenThen
		}
		attendees[w.Id] = a
	}
	return attendees
}

// attend takes in a heartbeat.
func (r *Leader) attend(beat *wire.Beat, now time.Time) {
	delete(r.waiting, beat.Worker)
	if beat.Leaving {
		delete(r.workers, beat.Worker)
		delete(r.attendees, beat.Worker)
		return
	}
	r.workers[beat.Worker] = &sighting{now, beat}
	if r.attendees[beat.Worker] == nil {
		r.attendees[beat.Worker] = &attendee{id: beat.Worker, arrived: now}
	}
	a := r.attendees[beat.Worker]
	a.silentSince, a.seenThen, a.gone = now, true, false
}

// attendWaiting takes in the heartbeat of a worker that has not joined. One may come late, after the worker has.
func (r *Leader) attendWaiting(beat *wire.Beat, now time.Time) {
	if beat.Leaving {
		delete(r.waiting, beat.Worker)
	} else if r.workers[beat.Worker] == nil {
		r.waiting[beat.Worker] = &sighting{now, beat}
	}
}

// noteAbsences finds the workers that have not been heard for a lease, and forgets those that have been replaced.
func (r *Leader) noteAbsences(lease time.Duration, now time.Time) {
	expired := func(_ string, s *sighting) bool { return now.Sub(s.at) > lease }
	maps.DeleteFunc(r.workers, expired)
	maps.DeleteFunc(r.waiting, expired)
	var gone []*attendee
	for id, a := range r.attendees {
		if a.gone = a.gone || r.workers[id] == nil && now.Sub(r.began) > lease; a.gone {
			gone = append(gone, a)
		}
	}
	slices.SortFunc(gone, func(a, b *attendee) int {
		return cmp.Or(a.silentSince.Compare(b.silentSince), cmp.Compare(a.id, b.id))
	})
	for i, a := range gone {
		if successor := r.successor(a); successor != nil {
			successor.replaces = true
			delete(r.attendees, a.id)
		} else if len(gone)-i > maxGone {
			delete(r.attendees, a.id)
		}
	}
}

// successor returns the worker that takes a gone one's place, or nil. One of the same name goes first. Another name
// will do, since a new pod has one, unless that worker is the restart of an absent worker of its own name.
func (r *Leader) successor(gone *attendee) (other *attendee) {
	follows := func(a, b *attendee) bool { return a != b && a.arrived.After(b.silentSince) }
	all := r.sortedAttendees()
	for _, a := range all {
		switch {
		case a.replaces || !follows(a, gone):
		case a.name() == gone.name():
			return a
		case !slices.ContainsFunc(all, func(b *attendee) bool { return b.name() == a.name() && follows(a, b) }):
			other = cmp.Or(other, a)
		}
	}
	return other
}

// name is the worker's id without the random suffix.
func (a *attendee) name() string { return a.id[:max(0, strings.LastIndex(a.id, "-"))] }

func (r *Leader) sortedAttendees() []*attendee {
	return slices.SortedFunc(maps.Values(r.attendees), func(a, b *attendee) int { return cmp.Or(a.arrived.Compare(b.arrived), cmp.Compare(a.id, b.id)) })
}

func (r *Leader) gone() (workers []api.GoneWorker) {
	for _, a := range r.sortedAttendees() {
		if a.gone && a.seenThen {
			workers = append(workers, api.GoneWorker{ID: a.id, LastSeen: a.silentSince.UTC()})
		} else if a.gone {
			workers = append(workers, api.GoneWorker{ID: a.id})
		}
	}
	return workers
}

// Dismiss forgets a worker that is gone, and reports whether there was one.
func (r *Leader) Dismiss(id string) bool {
	a := r.attendees[id]
	if a == nil || !a.gone {
		return false
	}
	delete(r.attendees, id)
	return true
}

// Attendance returns what to commit so that the next leader knows the workers, or nil if the ledger is up to date. The
// time of a worker's last heartbeat is stored only once they have ceased, so a running worker costs one entry.
func (r *Leader) Attendance(l *ledger.Ledger, now time.Time) *wire.Submission {
	list := &wire.Attendance{}
	for _, a := range r.sortedAttendees() {
		w := &wire.Attendance_Worker{Id: a.id, Arrived: a.arrived.UnixNano(), Gone: a.gone, Replaces: a.replaces}
		if a.gone || now.Sub(a.silentSince) > silentAfter {
			w.SilentSince, w.SeenThen = a.silentSince.UnixNano(), a.seenThen
		}
		list.Workers = append(list.Workers, w)
	}
	if stored, kept := l.Attendance(); !kept || proto.Equal(list, cmp.Or(stored, &wire.Attendance{})) {
		return nil
	}
	return &wire.Submission{Version: wire.Version, Ops: []*wire.Op{{Kind: &wire.Op_Attendance{Attendance: list}}}}
}
