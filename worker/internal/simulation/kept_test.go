package simulation

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/source/event"
	"chunkline/storage"
)

// file is something at the destination other than a generation at its path.
type file struct {
	object *storage.Object
	values [][]byte
	of     *generation // nil if a user wrote it
	path   *path
	place  storage.Place
	link   bool // that a mirror has made
	// overdue means that a user wrote it while a redelivery to the empty path had failed. That replaces it if it is repaired, as a first delivery would.
	overdue bool
}

// drawLineage has a generation follow the one before it as the same file, or as a different one.
func (w *world) drawLineage(g *generation) {
	if !w.lineages {
		return
	}
	if generations := w.path(g.Path).generations; len(generations) > 1 && w.chance(0.4) {
		g.lineage = generations[len(generations)-2].lineage
	} else if w.chance(0.8) {
		g.lineage = "of-" + g.ID
	}
	g.piped = w.chance(0.2)
}

// grown returns a file with more bytes at its end.
func (w *world) grown(values [][]byte) [][]byte {
	last := len(values) - 1
	tail := append(slices.Clone(values[last]), fmt.Appendf(nil, "%08x", w.rng.Uint32())...)
	if len(values[0]) == blockSize {
		return append(slices.Clone(values[:last]), tail)
	}
	return append(slices.Clone(values[:last]), tail[:8], tail[8:])
}

// editAFile is a user who changes a delivered file in place, or saves one at its path. No store can refuse a write
// that was prepared before that, so the user acts between two merges.
func (w *world) editAFile() {
	p := pick(w, w.paths...)
	if p.token != 0 && w.coordinator.leased(p.token) || len(w.store.drafts) > 0 || p.own != nil ||
		slices.ContainsFunc(p.generations, func(g *generation) bool { return g.confirmed && !ended(g.view) }) {
		return
	}
	own := &file{path: p, values: [][]byte{fmt.Appendf(nil, "edit %08x", w.rng.Uint32())}}
	own.object = &storage.Object{Size: int64(len(own.values[0])), ETag: string(own.values[0]), Edited: w.time()}
	own.overdue = p.object == nil && p.visible != nil && p.visible.view.State == api.Failed
	if p.object != nil {
		p.generation(p.object.Generation.ID).taken = true // what a user overwrites is not the pipeline's loss
		if w.directory && w.chance(0.5) {
			own.object.Generation, own.object.Lineage, own.object.Altered = p.object.Generation, p.object.Lineage, true
		}
	}
	w.logf("a user edits %s: %+v", p.name, own.object)
	p.object, p.own = nil, own
}

// objectAt returns what is at a path or a kept name.
func (w *world) objectAt(name string) *storage.Object {
	switch p := w.pathOf(name); {
	case p.name != name && w.store.kept[name] != nil:
		return w.store.kept[name].object
	case p.name != name:
		return nil
	case p.own != nil:
		return p.own.object
	default:
		return p.object
	}
}

// pathOf returns the path that a name is, or is a kept name of.
func (w *world) pathOf(name string) *path {
	return w.paths[slices.IndexFunc(w.paths, func(p *path) bool {
		return p.name == name || strings.HasPrefix(name, p.name+"~") || strings.HasPrefix(name, storage.VersionsOf(p.name))
	})]
}

func (s *store) keep(name string, f *file) {
	if f.path, f.place = s.pathOf(name), storage.Beside; strings.HasPrefix(name, ".chunkline/") {
		f.place = storage.ForAWhile
	}
	if there := s.kept[name]; there != nil && there.object.ETag != f.object.ETag {
		s.failf("P8: the kept file %s is overwritten", name)
	}
	if f.of != nil {
		f.of.kept = true
	}
	if s.mirror != nil { // whose comparisons come across kept files
		f.object = new(*f.object)
		f.object.Kept = true
	}
	s.kept[name] = f
}

func (d bucket) Keep(ctx context.Context, _ storage.Lease, name string, found *storage.Object, place storage.Place) (string, error) {
	p, keptAs := d.path(name), storage.KeptName(name, found, place)
	return keptAs, d.askStore(ctx, func() error {
		switch object := d.objectAt(name); {
		case p.refused:
			return errRefused
		case object == nil || object.ETag != found.ETag:
			return failure(storage.Changed, "precondition failed")
		case d.losesKept:
		case p.own != nil:
			d.saw("an edit is kept")
			d.store.keep(keptAs, new(*p.own))
		default:
			d.saw(map[bool]string{true: "kept beside", false: "kept among the versions"}[place == storage.Beside])
			g := p.generation(found.Generation.ID)
			d.store.keep(keptAs, &file{object: found, values: g.values, of: g})
		}
		d.logf("%s keeps %s as %s", d.name, name, keptAs)
		return nil
	})
}

// Versions gives each as just kept, since no run lasts until one is due.
func (d bucket) Versions(ctx context.Context, name string) (versions []storage.Version, _ error) {
	var found []storage.Version
	if err := d.askStore(ctx, func() error {
		for _, keptAs := range slices.Sorted(maps.Keys(d.store.kept)) {
			if f := d.store.kept[keptAs]; f.place != storage.Beside && (name == "" || name == f.path.name) {
				found = append(found, storage.Version{Name: keptAs, Place: f.place, Size: f.object.Size, Kept: d.time()})
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return found, nil
}

func (d bucket) Discard(_ context.Context, name string) error {
	d.failf("P8: %s is discarded before its time", name)
	return nil
}

// beginsWith reports whether one content begins with all of another.
func beginsWith(values, prefix [][]byte) bool {
	var rest []byte
	for _, wanted := range prefix {
		for len(wanted) > 0 {
			for ; len(rest) == 0; rest, values = values[0], values[1:] {
				if len(values) == 0 {
					return false
				}
			}
			n := min(len(rest), len(wanted))
			if !bytes.Equal(rest[:n], wanted[:n]) {
				return false
			}
			rest, wanted = rest[n:], wanted[n:]
		}
	}
	return true
}

// hasKept reports whether a kept file of the path has the content, for good if that is asked for.
func (w *world) hasKept(p *path, values [][]byte, forGood bool) bool {
	for _, f := range w.store.kept {
		if f.path == p && (f.place == storage.Beside || !forGood) && beginsWith(f.values, values) {
			return true
		}
	}
	return false
}

const lastCopyLost = "destroys the last copy of"

// checkReplacement checks P8 as g is about to take its path.
func (w *world) checkReplacement(p *path, g *generation) {
	if own := p.own; own != nil && !own.link {
		if !w.hasKept(p, own.values, false) {
			w.failf("P8: %s %s a user's file", g.ID, lastCopyLost)
		}
		if g.writes > 0 && g == p.visible && !p.replayed && g.Created.Before(own.object.Edited) {
			if !own.overdue {
				w.failf("P8: %s undoes an edit, and nobody asked", g.ID)
			}
			w.saw(redeliveryOverAnEdit)
		}
	}
	if p.object == nil || w.landing == unchecked { // a late write there replaces whatever it finds, which is then restored
		return
	}
	old := p.generation(p.object.Generation.ID)
	forGood := old.ownLineage() != g.ownLineage()
	switch {
	case !forGood && w.keepVersions == 0 && (!g.piped || g.sum.Size >= old.sum.Size):
	case w.hasKept(p, old.values, forGood):
	// A slow PUT can land between a merge's stat and its Complete, which has no condition. The ledger has not
	// heard of that write, so it still owes the generation, and checkKept holds it to that.
	case old.landedDuring == g.ID && !ended(old.view):
		w.saw(putBeforeComplete)
		old.writes--
	case !beginsWith(g.values, old.values):
		w.failf("P8: %s %s %s", g.ID, lastCopyLost, old.ID)
	case g.sum.Size > old.sum.Size:
		w.saw("not kept, since it has only grown")
	}
}

// observeSparedEdit notes that g goes to its kept name for an edit of a delivered file, though it is not old by the ledger's clock.
func (w *world) observeSparedEdit(p *path, g *generation) {
	switch {
	case p.own == nil || p.visible == nil || w.coordinator.wallClock().After(g.Created):
	case w.amnesia:
		w.saw(editOutlastsLedger)
	case w.forgetful:
		w.saw(editOutlastsPath)
	}
}

func (w *world) checkKeptEvent(e event.Event) {
	f := w.store.kept[e.Data.Kept]
	switch {
	case f == nil && !w.losesKept:
		w.failf("P8: an event says that %s is kept, and it is not there", e.Data.Kept)
	case f != nil && f.of != nil:
		f.of.keptEvent = true
	}
}

// holds reports whether a consumer has the content, or the destination has it for good.
func (w *world) holds(p *path, values [][]byte) bool {
	return w.hasKept(p, values, true) || slices.ContainsFunc(p.generations, func(g *generation) bool {
		return (g.taken || p.object != nil && p.object.Generation.ID == g.ID) && beginsWith(g.values, values)
	})
}

// checkKept checks at the end that every different file has arrived and is still there, and with --keep-versions, that every generation has.
func (w *world) checkKept(p *path) {
	if w.landing == unchecked {
		return
	}
	for i, g := range p.generations {
		outdated := slices.ContainsFunc(p.generations[i+1:], func(newer *generation) bool {
			return newer.lineage == g.lineage && (newer.writes > 0 || newer.kept || newer.arrived || newer.confirmed)
		})
		// A ledger that has forgotten a path does not know that the file there contains another.
		absorbed := (w.amnesia || w.forgetful) && slices.ContainsFunc(p.generations[i+1:], func(newer *generation) bool {
			return newer.writes > 0 && beginsWith(newer.values, g.values)
		})
		switch {
		case outdated && w.keepVersions == 0 || !g.whole() || absorbed:
		case g.arrived && !outdated && !w.holds(p, g.values) && (g.lineage != "" || !w.hasKept(p, g.values, false)):
			w.failf("P8: a later file %s %s", lastCopyLost, g.ID)
		case g.arrived || g.writes > 0 || g.kept:
		case w.mayLose(g) || g.base != nil && g.view.State != api.Published:
		// Its sender is told, and so keeps its file. A failed generation is not reopened once it has left its path's history.
		case g.failed && (w.refusals || w.trims || g.truncated || len(p.generations) > 8):
		default:
			w.failf("P8: %s %s: %+v", g.ID, neverArrived, g.view)
		}
	}
}

func TestAStoreThatDoesNotKeepIsCaught(t *testing.T) {
	for seed := uint64(1); seed <= 200; seed++ {
		w := newWorld(seed, nil)
		if w.losesKept = true; w.lineages {
			if err := w.run(); err != nil && strings.Contains(err.Error(), lastCopyLost) {
				return
			}
		}
	}
	t.Error("no seed lost a file")
}
