package ledger

import (
	"fmt"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
)

const (
	firstBackoff = int64(250 * time.Millisecond)
	// maxRefusals is how often the store must refuse a path before that counts
	// as its last word.
	maxRefusals = 3
)

func (l *Ledger) troubled(p *state.Path, g *state.Generation, lease *state.Lease, t *wire.Trouble) {
	l.setback(p, t.Reason)
	outage := t.Denied && !l.deniedAlone(p)
	if !t.Refused {
		p.Refusals = 0
	} else if p.Refusals++; p.Refusals >= maxRefusals && !outage {
		if g != nil {
			l.fail(p, g, fmt.Sprintf("the store refuses the path: %s", t.Reason))
		}
		// Where the store will not show an object there is nothing to wait for.
		// An abort is never given up, as it is the fence.
		if lease.Kind == wire.Task_KIND_LOOK && len(p.Aborts) == 0 {
			lease.Replay = false
			l.looked(p, lease, nil)
		}
		return
	}
	l.giveBack(p, lease)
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

// setback delays the path's next task, by at most a lease.
func (l *Ledger) setback(p *state.Path, reason string) {
	p.NotBefore = l.head.Clock + min(firstBackoff<<min(p.Setbacks, 16), l.leases(1))
	p.Setbacks++
	p.Trouble = reason
}

func clearSetbacks(p *state.Path) {
	p.Setbacks, p.Refusals, p.Trouble, p.NotBefore, p.DeniedAt, p.OthersWritten = 0, 0, "", 0, 0, false
}
