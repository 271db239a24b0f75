package ledger

import (
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// cancel fails a generation for an operator, or says why it cannot. A merge that is leased
// and not confirmed will be refused its confirmation, and the generation ends with that lease.
//
// Unlike a sender's cancellation this is a failure: the file exists and has not arrived,
// so a marker that follows it stays held.
func (l *Ledger) cancel(op *wire.Cancel) (refusal string) {
	l.edit(op.Key.Path, func(p *state.Path) {
		switch g := fetch(p, op.Key); {
		case g == nil:
			refusal = reason.UnknownPath
		case !g.Live():
			refusal = reason.NothingToCancel(string(states[g.State]))
		case g.UnknownWrite != 0 || p.IsMerging(g) && p.Lease.Confirmations > 0:
			refusal = reason.MayHaveLanded
		default:
			// Of a generation that was published once, only this restoration is given up.
			l.end(p, g, &state.Ending{State: state.Failed, Reason: reason.CancelledByOperator, Final: !g.Published})
			resetBackoff(p)
		}
	})
	return refusal
}
