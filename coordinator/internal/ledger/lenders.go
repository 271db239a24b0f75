package ledger

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// A recipe's base may be at another path, which then lends it. Until the borrower has all its chunks, the base is
// behind nothing, and the lender's newer generations are deferred: they are staged but not merged. Staging goes on, so
// two files that have swapped names do not wait for each other.
//
// An edit changes one path only, so each side wakes the other, which is edited in turn if what it has noted is out of
// date. That comes to an end, because whether a generation borrows depends only on newer ones.

// lender returns the other path at which g's base is, or "".
func lender(g *state.Generation) string {
	if d := g.Delta; d.GetRecipe() && d.Base.Path != g.File.Key.Path {
		return d.Base.Path
	}
	return ""
}

// borrows reports whether g is about to read a base at another path. One that makes no progress gives it back.
func borrows(p *state.Path, g *state.Generation) bool {
	return lender(g) != "" && g.Live() && g.Ending == nil && !g.Complete() && !g.Behind && !g.Stuck && p.Failures < stuckFailures
}

// lent returns the generations of p that other paths need and that no write has replaced, oldest first.
func (l *Ledger) lent(p *state.Path) (bases []*wire.Key) {
	if len(l.paths.borrowers[p.Name]) == 0 || p.Failures >= stuckFailures { // a base may be what cannot be written
		return nil
	}
	written := p.Newest(func(g *state.Generation) bool {
		return g.MayHaveBeenSeen() || g.Live() && g.Confirmed && g.Diversion == nil
	})
	for name := range l.paths.borrowers[p.Name] {
		borrower := l.paths.active[name]
		for _, g := range borrower.Generations {
			if lender(g) == p.Name && borrows(borrower, g) && (written == nil || written.File.Key.Compare(g.Delta.Base) <= 0) {
				bases = append(bases, g.Delta.Base)
			}
		}
	}
	slices.SortFunc(bases, (*wire.Key).Compare)
	return bases
}

// standing reports whether g is live and one of the bases that its path lends, and whether it would replace one.
func standing(g *state.Generation, bases []*wire.Key) (lent, deferred bool) {
	older, found := slices.BinarySearchFunc(bases, g.File.Key, (*wire.Key).Compare)
	return found && g.Live(), older > 0 && g.Live()
}

func (l *Ledger) lend(p *state.Path) {
	bases := l.lent(p)
	for _, g := range p.Generations {
		g.Lent, g.Deferred = standing(g, bases)
	}
}

// wakeLenders wakes the paths that may have to defer a generation for p, or have done so.
func (l *Ledger) wakeLenders(p *state.Path) {
	for _, g := range p.Generations {
		if name := lender(g); name != "" && g.Live() {
			if q := l.paths.active[name]; q != nil && q.Generations[0].File.Key.Compare(g.Delta.Base) > 0 {
				l.woken[name] = true
			}
		}
	}
}

// checkLoans edits an active path if a change of another one matters to it.
func (l *Ledger) checkLoans(p *state.Path) {
	bases := l.lent(p)
	if slices.ContainsFunc(p.Generations, func(g *state.Generation) bool {
		if lent, deferred := standing(g, bases); lent != g.Lent || deferred != g.Deferred {
			return true
		}
		d := g.Delta
		return lender(g) != "" && d.GetWaiting() && (!l.baseMayCome(p, d) || d.Coming != onItsWay(l.findBase(p, d)))
	}) {
		l.edit(p.Name, func(*state.Path) {})
	}
}

// indexLoans enters an active path's live generations that have a lender, or with a sign of -1 takes them out.
func (t *pathTable) indexLoans(p *state.Path, sign int64) {
	for _, g := range p.Generations {
		if name := lender(g); name != "" && g.Live() {
			t.borrowers.set(name, p.Name, sign > 0)
			if g.Delta.Waiting {
				t.awaitingBase.set(name, p.Name, sign > 0)
			}
		}
	}
}
