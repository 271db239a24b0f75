package ledger

import (
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/reason"
	"chunkline/coordinator/ledger/internal/state"
)

// reference decides whether a worker may read a run of chunks from the file at their path.
// It may if the view says that the generation is live or can be reopened.
func (l *Ledger) reference(op *wire.Reference) *wire.View {
	v := l.report(op.Report, nil)
	if v.Verdict != wire.View_VERDICT_LIVE && v.Verdict != wire.View_VERDICT_FAILED {
		return v
	}
	l.edit(op.Report.File.Key.Path, func(p *state.Path) {
		g := p.Find(op.Report.File.Key)
		if g == nil || g.Published { // the task that restores it reads the references itself
			v = view(nil)
			return
		}
		// A repeat may read the file after this very generation has replaced it.
		if !mayReferTo(p.Current(), g, op) || op.Differs && !g.StagedChunks().Has(op.First) {
			if !g.Live() { // it has failed for another reason, and its sender must hear this one too
				l.reopen(p, g)
			}
			l.end(p, g, &state.Ending{State: state.Failed, Reason: reason.BaseDiffers, Final: true, Resendable: true})
		}
		v = view(g)
	})
	return v
}

// mayReferTo allows only whole chunks of the published generation, and only to its signer.
// With shorter ones, a sender could guess a file's content a byte at a time.
func mayReferTo(published, g *state.Generation, op *wire.Reference) bool {
	base := published.GetFile()
	return base != nil && base.Key.Compare(op.Base) == 0 && base.ChunkSize == g.File.ChunkSize && base.Signer == g.File.Signer &&
		(op.End == base.GetSize() || op.End < base.GetSize() && op.End%base.ChunkSize == 0)
}
