package ledger

import (
	"fmt"

	"chunkline/coordinator/api/wire"
)

// joinDirectory holds workers to the directory that the first of them saw.
func (l *Ledger) joinDirectory(theirs string) error {
	ours := l.head.Pipeline
	if ours.Directory == "" {
		ours.Directory = theirs
	}
	if theirs != ours.Directory {
		return fmt.Errorf("this worker does not see the same directory as the others: at %s, .chunkline/id is %q here and %q in the cluster. "+
			"Mount the shared directory there; if it was replaced on purpose, run chunkline pipeline set --new-directory",
			ours.Dest, theirs, ours.Directory)
	}
	return nil
}

// instalment returns the plan that a confirmed holder asked for. It is nil if
// some of the file has been lost since the lease was granted.
func (l *Ledger) instalment(op *wire.Confirm) *wire.Merge {
	p := l.paths.leases[op.Token]
	if g := find(p, p.Lease.Key); complete(g) {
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
