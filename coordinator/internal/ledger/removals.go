package ledger

import (
	"strings"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
	"chunkline/source/chunk"
	"chunkline/source/event"
)

// A file that its mirror no longer lists is removed by a generation without content, which has the manifest's time and
// id. So a removal takes the path's lease and is fenced like a write, a newer file supersedes it, and it supersedes the
// older ones, whose records may yet be read. It always ends as superseded or failed, since it publishes nothing.

// remove admits the removals that the holder of a comparison asks for.
func (l *Ledger) remove(op *wire.Remove) {
	holder := l.paths.leases[op.Token]
	if holder == nil || holder.Lease.Kind != wire.Task_KIND_COMPARE || manifestOf(holder) == nil || !sameKey(op.Manifest, holder.Mirror.Manifest) {
		return
	}
	manifest, id := manifestOf(holder).File, mirrorID(holder)
	prefix, _ := chunk.MirrorOf(holder.Name)
	for _, name := range op.Paths {
		if chunk.IsManifest(name) || prefix != "" && !strings.HasPrefix(name+"/", prefix+"/") {
			continue
		}
		f := &wire.File{
			Key:       &wire.Key{Path: name, Created: copyTime(manifest.Key.Created), Id: manifest.Key.Id},
			ChunkSize: 1, Stripe: 1, Size: new(int64(0)), End: &wire.End{Chunks: 1},
			Source: manifest.Source, Signer: manifest.Signer, Lineage: id, Removal: true,
		}
		l.edit(name, func(p *state.Path) {
			g, _ := l.admit(p, f)
			switch {
			case g == nil || !g.File.Removal:
			case l.successor(p, g) != nil: // the older file that was found has landed over that one, which a stat restores
				l.recheckNow(p)
			case !g.Live(): // the file has come back, or its removal has failed
				g.File, g.Kept, g.MaybeWritten = f, "", false
				l.reopen(p, g)
			default:
				g.File = f
			}
		})
	}
}

// completeRemoval gives a removal its one empty chunk, which needs no staging.
func completeRemoval(g *state.Generation) {
	if g.File.Removal && g.Live() && !g.Shelved && !g.Complete() {
		g.Recorded, g.Staged = wire.Ranges{0, 1}, wire.Ranges{0, 1}
	}
}

// removed takes in that the mirror has no file at g's path any more.
func (l *Ledger) removed(p *state.Path, g *state.Generation, w *wire.Written) {
	took := w.Kept != "" || g.MaybeWritten
	g.State, g.Ending = state.Superseded, &state.Ending{State: state.Superseded, Reason: reason.Removed, Final: true}
	g.Kept, g.MaybeWritten = w.Kept, true
	l.release(p, g)
	resetBackoff(p)
	if l.stir(l.mirrorOf(g)); !took {
		return
	}
	if strings.HasPrefix(w.Kept, chunk.Reserved+"/") {
		l.countVersions(&wire.Amount{Files: 1, Bytes: w.KeptSize}, +1)
	}
	described := l.describe(p, g)
	described.State, described.Size, described.Site = event.Removed, &w.KeptSize, l.siteOf(g)
	l.queueEvent(l.newEvent(event.TypeRemoved, described, true))
}

// noteUnremoved takes in that a removal has ended without effect.
func (l *Ledger) noteUnremoved(g *state.Generation) {
	switch p := l.mirrorOf(g); {
	case p != nil && g.State == state.Failed:
		p.Mirror.RemovalFailure = reason.NotRemoved(g.File.Key.Path, g.Ending.Reason)
	case g.File.ChunkSize > 0: // and it was not superseded as it was admitted
		l.stir(p)
	}
}

// isUnlisted reports whether an unpublished g is a mirror's file that a later manifest has been applied without.
func (l *Ledger) isUnlisted(g *state.Generation) bool {
	p := l.mirrorOf(g)
	return p != nil && p.Mirror.Standing == wire.Applied && !g.File.Removal && !g.Published && !chunk.IsManifest(g.File.Key.Path)
}

// removedFile reports whether g is a removal that has taken effect.
func removedFile(g *state.Generation) bool { return g.File.Removal && g.MayHaveBeenSeen() }
