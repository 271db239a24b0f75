package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/source/chunk"
)

// planChain sends a path's versions as a sender does that gets its receipts from another site. Each
// follows once Kafka has the one before, most are deltas on the last that was sent to its end,
// and nobody hears what this pipeline says of them. Some are copied or renamed, from and to the paths before it.
func (w *world) planChain(own *path) {
	for n := range 2 + w.rng.IntN(maxGenerations) {
		p, from := own, own
		if n > 0 && w.chance(0.2) {
			p = pick(w, w.paths...)
		} else if w.chance(0.3) {
			from = pick(w, w.paths...)
		}
		base := from.nextBase
		if from != p && w.chance(0.4) { // the file that the latest one has replaced there
			base = from.formerBase
		}
		if base != nil && base.secret == nil && from != p || w.format < 4 {
			base = p.nextBase
		}
		g := p.successor(nil)
		if g.Created = origin.Add(time.Duration(100*len(w.paths) + n)); w.chance(0.7) {
			g.provable()
		}
		var records []chunk.Record
		if base == nil || w.chance(0.15) {
			g.values = w.content(p)
			records = w.chunks(g)
		} else {
			records, p.sentAt = w.delta(g, base), max(p.sentAt, base.sentAt)
		}
		spares := w.chance(0.25)
		for i := range records {
			records[i].Spares = spares
		}
		if len(records) > 1 && w.chance(0.2) {
			records = w.spoil(g, records, pick(w, unfinished, cancelled))
		} else {
			p.nextBase, p.formerBase = g, p.nextBase
		}
		if !slices.ContainsFunc(records, func(r chunk.Record) bool { return r.Base != nil }) {
			g.base = nil
		}
		p.sentAt = w.send(g, p.sentAt+w.between(0, time.Second), records)
		g.sentAt = p.sentAt
	}
}

// whole reports whether g was sent to its end, and its base too, unless that was published all the same.
func (g *generation) whole() bool {
	return g.flaw == sound && (g.base == nil || g.base.published || g.base.whole())
}

// checkNewestArrived checks that a path holds the newest generation that Kafka has in full.
func (w *world) checkNewestArrived(p *path) {
	for i, g := range slices.Backward(p.generations) {
		switch {
		case g.flaw == contradicted && (g.writes > 0 || g.confirmed):
			return // it may have been seen, and then nothing older may follow it
		case !g.whole():
			continue
		case w.mayLose(g) || w.mayLoseDelta(g) || w.lostToLateWrite(g) || w.mayLoseSpare(p, g):
		case p.own != nil && g.arrived:
			w.saw("an edit stays")
		case g.writes == 0 || !g.published:
			w.failf("%s %s: %+v", g.ID, neverArrived, g.view)
		case p.object != nil && p.object.Generation.ID != g.ID:
			w.failf("P2: %s is at the destination, after %s", p.object.Generation.ID, g.ID)
		case p.object == nil && (w.replays || !w.consumer):
			w.failf("%s is not at the destination: %+v", g.ID, g.view)
		case i < len(p.generations)-1:
			w.saw("published after a newer one failed")
		}
		return
	}
}

const neverArrived = "was sent whole and never arrived"

// mayLoseDelta reports whether g is a delta that this pipeline had no means to complete.
func (w *world) mayLoseDelta(g *generation) bool {
	switch {
	case g.base == nil || g.published:
		return false
	case g.Path == sharedPath || slices.ContainsFunc(w.path(g.Path).generations, func(g *generation) bool { return g.flaw == contradicted }):
		return true // a file that its sender did not expect may have replaced its base
	case w.deltas:
		return w.amnesia && g.writes == 0 && !g.told // the request to send it in full was lost with the ledger
	}
	// A ledger that does not know the base must have proof that the delta's sender sent it.
	unknowable := (w.forgetful || w.amnesia) && g.base.secret == nil
	return unknowable || w.mayLoseLoan(g) || w.mayLose(g.base) || w.mayLoseDelta(g.base)
}

// lostToLateWrite reports whether g is a delta that has failed, after a store let an aborted write replace it or its base.
func (w *world) lostToLateWrite(g *generation) bool {
	return w.path(g.Path).landedLate && g.base != nil && g.view.State == api.Failed
}

// mayLoseSpare reports whether g was behind a newer generation or gave way to an edit, and its chunks had to come from a
// Kafka that had deleted them by then. A late report of some of those chunks reopens it, and it then expires for want of them.
func (w *world) mayLoseSpare(p *path, g *generation) bool {
	cause := strings.TrimPrefix(g.view.Reason, "expired: ")
	return (w.trims || g.truncated) && (g != p.generations[len(p.generations)-1] || p.own != nil) && strings.HasPrefix(cause, "Kafka no longer")
}

// Format 3 discards a generation as soon as a newer one is announced, and fails a delta whose base is unread.
func TestTheRulesOfFormat3LoseFiles(t *testing.T) {
	for name, chosen := range map[string]func(*world) bool{
		"after a newer generation fails": func(w *world) bool { return w.fickle },
		"in a chain of deltas":           func(w *world) bool { return w.chains },
	} {
		lost := false
		for seed := uint64(1); seed <= 500 && !lost; seed++ {
			w := newWorld(seed, nil)
			if w.format = 3; chosen(w) {
				err := w.run()
				lost = err != nil && strings.Contains(err.Error(), neverArrived)
			}
		}
		if !lost {
			t.Errorf("no seed lost a file %s", name)
		}
	}
}
