package ledger

import (
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

const (
	firstBackoff = int64(250 * time.Millisecond)
	// maxRefusals is how often the store must refuse a path before that counts
	// as its last word.
	maxRefusals = 3
	// mirrorRefusals takes its place for a mirror's file, whose manifest may be about to clear its way.
	mirrorRefusals = 6
)

func (l *Ledger) taskFailed(p *state.Path, g *state.Generation, lease *state.Lease, t *wire.TaskError) {
	if l.backOff(p, t.Reason); g != nil {
		l.giveWay(p, g)
	}
	outage := t.Denied && !l.deniedAlone(p)
	limit := uint32(maxRefusals)
	if g != nil && l.v4() && g.File.Mirrored() {
		limit = mirrorRefusals
	}
	if t.Refused && !t.Denied && g != nil && l.isUnlisted(g) { // what a later manifest has put there is in its way
		l.end(p, g, &state.Ending{State: state.Superseded, Reason: reason.Removed, Final: true})
		resetBackoff(p)
		return
	}
	if !t.Refused {
		p.Refusals = 0
	} else if p.Refusals++; p.Refusals >= limit && !outage {
		if g != nil {
			l.fail(p, g, reason.Refused(t.Reason))
		}
		// Where the store will not show an object there is nothing to wait for.
		// An abort is never given up, as it is the fence.
		if lease.Kind == wire.Task_KIND_STAT && len(p.Aborts) == 0 {
			lease.Replay = false
			l.applyStat(p, lease, nil)
			l.beginSearch(p, lease, nil)
		}
		return
	}
	l.requeue(p, lease)
}

// deniedAlone takes in a denial of the path, and reports whether other paths are
// allowed meanwhile. Until that is known, a wrong policy may be denying them all,
// which is an outage. The proof is a write under a lease that began after one denial
// and was reported before the next, followed by this one.
func (l *Ledger) deniedAlone(p *state.Path) bool {
	if p.DeniedAt == 0 {
		p.DeniedAt = l.head.LastToken
	}
	alone := p.OthersWritten
	p.OthersWritten = l.head.LastWritten > p.DeniedAt
	return alone
}

// backOff delays the path's next task, by at most a lease.
func (l *Ledger) backOff(p *state.Path, why string) {
	p.NotBefore = l.head.Clock + min(firstBackoff<<min(p.Failures, 16), l.leases(1))
	p.Failures++
	p.LastError = why
}

func resetBackoff(p *state.Path) {
	p.Failures, p.Refusals, p.LastError, p.NotBefore, p.DeniedAt, p.OthersWritten = 0, 0, "", 0, 0, false
}
