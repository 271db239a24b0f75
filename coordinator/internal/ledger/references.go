package ledger

import (
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
	"chunkline/source/chunk"
)

// reference decides whether a worker may resolve a recipe or a reference. It may if the view
// says that the generation is live or can be reopened. Otherwise it drops the record.
func (l *Ledger) reference(op *wire.Reference) *wire.View {
	v := l.report(op.Report, nil)
	if v.Verdict != wire.View_VERDICT_LIVE && v.Verdict != wire.View_VERDICT_FAILED {
		return v
	}
	var g *state.Generation
	read := true
	l.edit(op.Report.File.Key.Path, func(p *state.Path) {
		if g = fetch(p, op.Report.File.Key); g == nil || g.Published { // the task that restores it reads the references itself
			g = nil
			return
		}
		// A repeat may read the file after this very generation has replaced it.
		differs := op.Differs && !g.StagedChunks().Has(op.First)
		if l.v4() {
			read = l.admitReference(p, g, op, differs)
		} else if differs || op.Recipe || !isBase(p.Current(), g, op.Base, op.End) {
			l.refuseDelta(p, g)
		}
	})
	if read {
		return view(g)
	}
	v = view(nil)
	v.Waits = whyWaiting(g)
	return v
}

// admitReference reports whether a record can be resolved now. If its base may still come, or it is too slow for
// the stager, its chunks are recorded without being staged, so that a task reads it from Kafka again.
func (l *Ledger) admitReference(p *state.Path, g *state.Generation, op *wire.Reference, differs bool) (read bool) {
	if g.Delta == nil {
		g.Delta = &state.Delta{Base: op.Base, Proven: true, Recipe: op.Recipe}
	}
	d, end := g.Delta, (op.End+g.File.ChunkSize-1)/g.File.ChunkSize
	d.End, d.Proven = max(d.End, op.End), d.Proven && op.Proven
	legal := op.Origin != nil && op.First >= 0 && op.First < end && op.End <= largestSize(g, op)
	if legal && g.StagedChunks().Touches(op.First, end) { // after a truncation, this may be Kafka's only copy
		g.Origins = widen(g.Origins, op.Origin)
	}
	switch {
	case differs || !sameKey(op.Base, d.Base) || op.Base.Compare(g.File.Key) >= 0 || !legal,
		op.Recipe != d.Recipe || d.Recipe && !l.mayReadBase(p, g):
		l.refuseDelta(p, g)
	case g.StagedChunks().Covers(op.First, end):
	case g.Shelved || op.Scattered || l.baseMayCome(p, d):
		if !g.Live() && (op.Report.Replay || repairsChunks(g, wire.Ranges{op.First, end}, l.isRetried(op.Origin))) {
			l.reopen(p, g)
		}
		l.recordUnstaged(g, op.First, end, op.Origin)
		g.SegmentsOnly = g.Live() // its stripes have gaps until then
	case !l.mayReadBase(p, g):
		l.refuseDelta(p, g)
	default:
		return true
	}
	return false
}

// largestSize returns how far a run may reach. Only a recipe may be of a stream whose end is not known.
func largestSize(g *state.Generation, op *wire.Reference) int64 {
	if op.Recipe && g.File.Size == nil {
		return chunk.MaxFileSize
	}
	return g.File.GetSize()
}

// refuseDelta fails g with the one reason that all unusable references get, so that it tells nothing about the base.
func (l *Ledger) refuseDelta(p *state.Path, g *state.Generation) {
	if !g.Live() && !g.Closed() { // it has failed for another reason, and its sender must hear this one too
		l.reopen(p, g)
	}
	l.end(p, g, &state.Ending{State: state.Failed, Reason: reason.BaseDiffers, Final: true, Resendable: true})
}

// mayReadBase reports whether the base may be read for g. Whether a delta fits tells its sender something about that
// file. So a recipe must prove that its sender sent the base, and so must a reference if the base came encrypted.
func (l *Ledger) mayReadBase(p *state.Path, g *state.Generation) bool {
	d, current := g.Delta, p.Current()
	switch {
	case d == nil:
		return false
	case d.Recipe:
		// Those who can read the topic have seen the secret in any recipe that was not encrypted.
		base := l.findBase(p, d)
		return d.Proven && (base == nil || base.Adopted || base.File.ChunkSize == 0 ||
			base.File.Signer == g.File.Signer && (g.File.Encrypted || !base.File.Encrypted))
	case current == nil || current.File.Key.Compare(d.Base) < 0:
		return d.Found && d.Proven
	}
	signed := current.File.Signer != "" && !current.Adopted
	return isBase(current, g, d.Base, d.End) && (d.Proven || signed || !current.File.Encrypted)
}

// isBase allows only whole chunks of the published generation, and only to its signer.
// With shorter ones, a sender could guess a file's content a byte at a time.
func isBase(published, g *state.Generation, key *wire.Key, end int64) bool {
	base := published.GetFile()
	return base != nil && base.Key.Compare(key) == 0 && base.ChunkSize == g.File.ChunkSize && base.Signer == g.File.Signer &&
		(end == base.GetSize() || end < base.GetSize() && end%base.ChunkSize == 0)
}
