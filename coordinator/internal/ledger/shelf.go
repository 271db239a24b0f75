package ledger

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// Every edit of a path goes through its generations several times, and a backlog may bring thousands. So
// while a newer one is sure to go first, the shelved ones lie on the path's shelf, where no edit looks.

func newestFirst(g *state.Generation, key *wire.Key) int { return key.Compare(g.File.Key) }

// shield returns the generation before which no older one can get a turn, or nil. A delta that waits may need any of them, and so may
// one for which a generation is deferred.
func shield(p *state.Path) *state.Generation {
	if p.Newest(func(g *state.Generation) bool { return (g.Delta.GetWaiting() || g.Deferred) && !g.Shelved }) != nil {
		return nil
	}
	return p.Newest(func(g *state.Generation) bool { return g.Live() && !g.Published && !g.Behind && !g.Stuck })
}

// fillShelf moves there the shelved generations that have nothing going on.
func fillShelf(p *state.Path) {
	if shield(p) == nil {
		return
	}
	p.Generations = slices.DeleteFunc(p.Generations, func(g *state.Generation) bool {
		if !g.Shelved || g.Ending != nil || g.Confirmed || p.Lease.GetKey().Compare(g.File.Key) == 0 {
			return false
		}
		i, _ := slices.BinarySearchFunc(p.Shelf, g.File.Key, newestFirst)
		p.Shelf = slices.Insert(p.Shelf, i, g)
		for _, o := range g.Origins {
			p.ShelfOrigins = widen(p.ShelfOrigins, o)
		}
		return true
	})
}

// emptyShelf takes all generations back if one may get a turn or is obsolete, and reports whether it did.
func emptyShelf(p *state.Path) bool {
	if len(p.Shelf) == 0 {
		return false
	}
	first, seen := shield(p), p.Newest((*state.Generation).MayHaveBeenSeen)
	if first != nil && first.File.Key.Compare(p.Shelf[0].File.Key) > 0 &&
		(seen == nil || seen.File.Key.Compare(p.Shelf[len(p.Shelf)-1].File.Key) < 0) {
		return false
	}
	p.Generations, p.Shelf, p.ShelfOrigins = withShelf(p).Generations, nil, nil
	return true
}

// fetch is Find for an op that may change the generation, which it takes from the shelf if it is there.
func fetch(p *state.Path, key *wire.Key) *state.Generation {
	if i, shelved := slices.BinarySearchFunc(p.Shelf, key, newestFirst); shelved {
		at, _ := p.Locate(key)
		p.Generations = slices.Insert(p.Generations, at, p.Shelf[i])
		if p.Shelf = slices.Delete(p.Shelf, i, i+1); len(p.Shelf) == 0 {
			p.ShelfOrigins = nil
		}
	}
	return p.Find(key)
}

// withShelf returns a path, which may be nil, with all its generations in one list. It is for reading.
func withShelf(p *state.Path) *state.Path {
	if len(p.GetShelf()) == 0 {
		return p
	}
	all := slices.Concat(p.Generations, p.Shelf)
	slices.SortFunc(all, func(a, b *state.Generation) int { return newestFirst(a, b.File.Key) })
	return &state.Path{Generations: all}
}
