package ledger

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// A pipeline that reads a backlog may meet a delta before its base, which can lie unread in
// another partition. The delta then waits. If the ledger has not heard of all of the base, it
// searches: a worker looks for it, and lists where the partitions end. A sender refers only to
// what Kafka already has, so a base that is still missing at those ends will not come.

// maxSought bounds the bases that one search looks for at the destination.
const maxSought = 64

// findBase returns the base of a delta of p, or nil if the ledger does not know it.
func (l *Ledger) findBase(p *state.Path, d *state.Delta) *state.Generation {
	if d.Recipe && d.Base.Path != p.Name {
		p = l.paths.peek(d.Base.Path)
	}
	if i, shelved := slices.BinarySearchFunc(p.GetShelf(), d.Base, newestFirst); shelved {
		return p.Shelf[i]
	}
	return p.Find(d.Base)
}

// baseMayCome reports whether the base of a delta of p has yet to be written. That of a recipe is of use at its kept
// name too, so it may still come after a newer generation.
func (l *Ledger) baseMayCome(p *state.Path, d *state.Delta) bool {
	if d.Recipe {
		base := l.findBase(p, d)
		if base.GetPublished() {
			return base.Live()
		}
		return !d.Found && base.GetState() != state.Superseded
	}
	current := p.Current()
	if current == nil {
		return !d.Found
	}
	order := current.File.Key.Compare(d.Base)
	return order < 0 && !d.Found || order == 0 && current.Live()
}

// awaitBases decides which deltas wait for their bases, and reports whether it has failed one.
// It goes from the oldest to the newest, so that a whole chain fails at once.
func (l *Ledger) awaitBases(p *state.Path) (failed bool) {
	wanted, searching := false, false
	for _, g := range slices.Backward(p.Generations) {
		d := g.Delta
		if d == nil {
			continue
		}
		if !d.Waiting {
			d.Since = l.head.LastToken
		}
		d.Waiting = g.State == state.Receiving && g.Ending == nil && g.HasLostChunks() && l.baseMayCome(p, d)
		coming := d.Waiting && onItsWay(l.findBase(p, d))
		if d.Coming = coming && lender(g) != ""; d.Coming {
			d.Since = l.head.LastToken // its path may be forgotten as soon as it is published, so only a later search counts
		}
		switch {
		case !d.Waiting || g.Shelved || coming:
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

// soughtBases returns the bases of recipes that a search is to look for, the oldest recipe's first.
func (l *Ledger) soughtBases(p *state.Path) (bases []*wire.Key) {
	for _, g := range slices.Backward(p.Generations) {
		if d := g.Delta; d.GetRecipe() && d.Waiting && !g.Shelved && len(bases) < maxSought && !onItsWay(l.findBase(p, d)) {
			bases = append(bases, proto.CloneOf(d.Base))
		}
	}
	return bases
}

// beginSearch takes in which bases were at the destination under a lease, and where the partitions ended. stat
// is nil if the store has refused it.
func (l *Ledger) beginSearch(p *state.Path, lease *state.Lease, stat *wire.Stat) {
	if !lease.Search {
		return
	}
	p.Search = &state.Search{Token: lease.Token, Unread: slices.DeleteFunc(stat.GetEnds(), l.reached), Began: l.head.IdleClock}
	for _, g := range p.Generations {
		if d := g.Delta; d.GetRecipe() && slices.ContainsFunc(stat.GetBases(), func(found *wire.Key) bool { return sameKey(found, d.Base) }) {
			d.Found = true
		}
	}
}

func sameKey(a, b *wire.Key) bool { return a.GetPath() == b.GetPath() && a.Compare(b) == 0 }

// continueSearch drops the ends that have been reached from the search of an active path.
func (l *Ledger) continueSearch(p *state.Path) {
	if unread := p.Search.GetUnread(); len(unread) > 0 && l.reached(unread[0]) {
		l.edit(p.Name, func(p *state.Path) { p.Search.Unread = slices.DeleteFunc(unread, l.reached) })
	}
}

// reopenDeltasOf gives the deltas that failed for want of a base another chance, now that it has been published.
func (l *Ledger) reopenDeltasOf(p *state.Path, base *state.Generation) {
	for _, g := range p.Generations {
		if d := g.Delta; d.GetMissed() && !g.Live() && !g.Closed() && lender(g) == "" && d.Base.Compare(base.File.Key) == 0 {
			l.reopen(p, g)
		}
	}
}
