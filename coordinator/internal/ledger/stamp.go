package ledger

import (
	"cmp"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// This file is what the leader asks of the ledger, to decide which commands are worth a log entry.

// Stamp is what the leader adds to a command: its clocks, and the format that is switched on.
type Stamp struct {
	Time, Clock, IdleClock int64
	Format                 uint32
}

// Stamp returns the clocks of the last command, and the format.
func (l *Ledger) Stamp() Stamp {
	return Stamp{l.head.Time, l.head.Clock, l.head.IdleClock, l.Version()}
}

// Entry returns the log entry for a submission. One that names no version is in the ledger's format.
func (t Stamp) Entry(s *wire.Submission) []byte {
	return encode(&wire.Command{
		Version: cmp.Or(s.Version, t.Format), Time: t.Time, Clock: t.Clock, IdleClock: t.IdleClock,
		Epoch: s.Epoch, Worker: s.Worker, Ops: s.Ops,
	})
}

// Due reports whether the passing of time alone calls for a command.
func (l *Ledger) Due(at Stamp) bool {
	_, _, expiry := l.nextExpiry(at.IdleClock)
	_, stuck := l.nextStuck(at.IdleClock)
	_, forgetting := l.nextForgotten(at.Time)
	// The clocks are committed now and then, so that a new leader loses little of them.
	return expiry || stuck || forgetting || at.Clock-l.head.Clock > l.leases(4) || l.markersDue(at.Clock)
}

// Answers reports whether a lone claim would get an answer worth a log entry. That answer can
// wait if it is only a maintenance task with less than a full load.
func (l *Ledger) Answers(s *wire.Submission, at Stamp) (answered, canWait bool) {
	claim := s.Ops[0].GetClaim()
	if s.Epoch != l.head.Epoch || l.outdatedWorker(s.Worker, s.Version) || l.hasGranted(request{s.Worker, claim.Request}) {
		return true, false
	}
	maintenance, _, work := l.nextWork(claim, at.Clock)
	_, tasks := expired(l.paths.due, at.Clock)
	return work, maintenance != nil && !tasks && len(l.head.Events) < maxEvents && len(l.head.Garbage) < maxRemoval
}

// Working reports whether any path is leased.
func (l *Ledger) Working() bool { return len(l.paths.leases) > 0 }

// Watermarks returns the commit watermark of each partition that has one.
func (l *Ledger) Watermarks() []*wire.Watermark { return l.paths.watermarks.lowest() }

// Awaited returns the lowest offset of each partition that the ledger waits to have read.
func (l *Ledger) Awaited() []*wire.Watermark { return l.paths.unread.lowest() }

// Lease is a task that a worker holds. Only the ledger may change it.
type Lease = state.Lease

// Leases returns the live leases by token.
func (l *Ledger) Leases() []*Lease {
	leases := make([]*Lease, 0, len(l.paths.leases)+2)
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
	slices.SortFunc(leases, func(a, b *Lease) int { return cmp.Compare(a.Token, b.Token) })
	return leases
}
