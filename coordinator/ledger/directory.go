package ledger

import (
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/reason"
)

// joinDirectory holds workers to the directory that the first of them saw.
func (l *Ledger) joinDirectory(theirs string) error {
	ours := l.head.Pipeline
	if ours.Directory == "" {
		ours.Directory = theirs
	}
	if theirs != ours.Directory {
		return reason.OtherDirectory{Dest: ours.Dest, Cluster: ours.Directory, Worker: theirs}
	}
	return nil
}

// planPage returns the plan that a confirmed holder asked for. It is nil if
// some of the file has been lost since the lease was granted.
func (l *Ledger) planPage(op *wire.Confirm) *wire.Merge {
	p := l.paths.leases[op.Token]
	if g := p.Find(p.Lease.Key); g.Complete() {
		return planMerge(g, op.NextPart)
	}
	return nil
}

// endedLeases picks out the tokens that hold no path. A token is never given
// out again, so their drafts can be removed.
func (l *Ledger) endedLeases(tokens []uint64) (ended []uint64) {
	for _, token := range tokens {
		if l.paths.leases[token] == nil {
			ended = append(ended, token)
		}
	}
	return ended
}
