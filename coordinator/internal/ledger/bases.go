package ledger

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// A pipeline that reads a backlog may meet a delta before its base, which can lie unread in
// another partition. The delta then waits. If the ledger has not heard of all of the base, it
// searches: a worker stats the path and lists where the partitions end. A sender refers only to
// what Kafka already has, so a base that is still missing at those ends will not come.

// baseMayCome reports whether a delta's base has yet to be published. current may be nil.
func baseMayCome(current *state.Generation, d *state.Delta) bool {
	if current == nil {
		return !d.Found
	}
	order := current.File.Key.Compare(d.Base)
	return order < 0 && !d.Found || order == 0 && current.Live()
}

// awaitBases decides which deltas wait for their bases, and reports whether it has failed one.
// It goes from the oldest to the newest, so that a whole chain fails at once.
func (l *Ledger) awaitBases(p *state.Path) (failed bool) {
	current, wanted, searching := p.Current(), false, false
	var previous *state.Generation // mostly the base, which saves a search
	for _, g := range slices.Backward(p.Generations) {
		d, base := g.Delta, previous
		if previous = g; d == nil {
			continue
		}
		if !d.Waiting {
			d.Since = l.head.LastToken
		}
		d.Waiting = g.State == state.Receiving && g.Ending == nil && g.HasLostChunks() && baseMayCome(current, d)
		if d.Waiting && (base == nil || base.File.Key.Compare(d.Base) != 0) {
			base = p.Find(d.Base)
		}
		switch {
		case !d.Waiting || g.Shelved || onItsWay(base):
		case p.Search.GetToken() <= d.Since:
			wanted = true
		case len(p.Search.Unread) > 0:
			searching = true
		default:
			d.Waiting, d.Missed, failed = false, true, true
			l.failResendable(p, g, reason.BaseDiffers)
		}
	}
	if p.WantsSearch = wanted && !searching; !searching {
		p.Search = nil
	}
	return failed
}

// onItsWay reports whether g, which may be nil, needs no more records to be published.
func onItsWay(g *state.Generation) bool {
	return g != nil && (g.State == state.Merging || g.Live() && inKafka(g))
}

// beginSearch takes in where the partitions ended under a lease.
func (l *Ledger) beginSearch(p *state.Path, lease *state.Lease, ends []*wire.Offset) {
	if lease.Search {
		p.Search = &state.Search{Token: lease.Token, Unread: slices.DeleteFunc(ends, l.reached), Began: l.head.IdleClock}
	}
}

// continueSearch drops the ends that have been reached from the search of an active path.
func (l *Ledger) continueSearch(p *state.Path) {
	if unread := p.Search.GetUnread(); len(unread) > 0 && l.reached(unread[0]) {
		l.edit(p.Name, func(p *state.Path) { p.Search.Unread = slices.DeleteFunc(unread, l.reached) })
	}
}

// reopenDeltasOf gives the deltas that failed for want of a base another chance, now that it has been published.
func (l *Ledger) reopenDeltasOf(p *state.Path, base *state.Generation) {
	for _, g := range p.Generations {
		if d := g.Delta; d.GetMissed() && !g.Live() && !g.Closed() && d.Base.Compare(base.File.Key) == 0 {
			l.reopen(p, g)
		}
	}
}
