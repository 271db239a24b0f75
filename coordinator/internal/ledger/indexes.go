package ledger

import (
	"cmp"
	"path"

	"github.com/google/btree"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

type timer struct {
	at     int64
	path   string
	number int // a generation's position in the path's list, or a run's number
}

// These timers' numbers stand for a path's Search, and for the oldest generation on its shelf.
const searchTimer, shelfTimer = -1, -2

func newTimers() *btree.BTreeG[timer] {
	return btree.NewG(degree, func(a, b timer) bool {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.path, b.path), cmp.Compare(a.number, b.number)) < 0
	})
}

func (t *pathTable) index(p *state.Path, sign int64, change func(*btree.BTreeG[timer], timer) (timer, bool)) {
	t.countGrant(p.Lease, int(sign))
	t.watermarks.change(p.Name, unfinishedOrigins(p), sign)
	t.indexLoans(p, sign)
	if p.Mirror != nil && sign > 0 {
		t.mirrors[mirrorID(p)] = p
	} else if p.Mirror != nil {
		delete(t.mirrors, mirrorID(p))
	}
	if len(p.Shelf) > 0 {
		t.watermarks.change(p.Name, p.ShelfOrigins, sign)
		t.unfinished += sign * int64(len(p.Shelf))
		change(t.shelves, timer{path: p.Name, number: shelfTimer})
	}
	if marker := p.Newest((*state.Generation).Held); marker != nil {
		t.indexMarker(p.Name, marker, sign)
	}
	if unread := p.Search.GetUnread(); len(unread) > 0 {
		t.unread.changeOffset(p.Name, unread[0], sign)
		change(t.blocking, timer{p.Search.Began, p.Name, searchTimer})
	}
	if supersededInARow(p)+len(p.Shelf) >= outrunAfter {
		setMember(t.outrun, p.Name, sign > 0)
	}
	if p.Failures >= stuckFailures && p.HasLive() {
		change(t.failing, timer{path: p.Name})
	}
	if p.Due != 0 {
		tree := t.due
		if kind, _ := nextTask(p); kind == wire.Task_KIND_RESTORE {
			tree = t.restores
		}
		change(tree, timer{at: p.Due, path: p.Name})
	}
	for i, g := range p.Generations {
		if !g.Live() {
			continue
		}
		t.unfinished += sign
		if mayGetStuck(p, i) {
			change(t.blocking, timer{g.Progress, p.Name, i})
		}
		if g.State == state.Receiving && g.Ending == nil && !g.HasLostChunks() {
			tree := t.idle
			if g.StallReason != "" {
				tree = t.stalled
			}
			change(tree, timer{g.Progress, p.Name, i})
		}
	}
}

func (t *pathTable) indexMarker(name string, marker *state.Generation, sign int64) {
	dir, _ := path.Split(name)
	setMember(t.markers, name, sign > 0)
	t.markersIn.set(dir, name, sign > 0)
	if marker.HoldReason == "" {
		t.awaiting.set(marker.Awaited, name, sign > 0)
		t.unread.changeOffset(name, marker.Unread, sign)
	}
}

func setMember(set map[string]bool, name string, member bool) {
	if member {
		set[name] = true
	} else {
		delete(set, name)
	}
}

// outrunAfter is how many versions in a row must be superseded for the status to name their path.
const outrunAfter = 3

// supersededInARow counts the generations just before a live one that are superseded, or behind it.
func supersededInARow(p *state.Path) (n int) {
	for len(p.Generations) > n+1 && p.Generations[0].Live() && (p.Generations[n+1].State == state.Superseded || p.Generations[n+1].Behind) {
		n++
	}
	return n
}

type request struct {
	worker string
	number uint64
}

func (t *pathTable) countGrant(lease *state.Lease, sign int) {
	if lease == nil {
		return
	}
	r := request{lease.Worker, lease.Request}
	if t.grants[r] += sign; t.grants[r] == 0 {
		delete(t.grants, r)
	}
}
