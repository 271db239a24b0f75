package ledger

import (
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

func (l *Ledger) deadLetter(op *wire.DeadLetter) {
	source, _ := l.partition(op.Partition)
	if op.Retryable {
		addRetryable(source, wire.Ranges{op.Offset, op.Offset + 1})
	}
	i, counted := slices.BinarySearch(source.Dead, op.Offset)
	retried := wire.Ranges(source.Retry.GetQueued()).Has(op.Offset) // and found to have another fault
	if counted || op.Offset < max(source.Committed, source.ReplayUntil) && !retried {
		return
	}
	source.Dead = slices.Insert(source.Dead, i, op.Offset)
	l.head.DeadLetters++
	l.head.RecentDeadLetters = appendRecent(l.head.RecentDeadLetters, &state.DeadLetter{Letter: op, Time: l.head.Time})
	if op.Key == nil {
		return
	}
	l.edit(op.Key.Path, func(p *state.Path) {
		f := &wire.File{Key: op.Key, ReplyTo: op.ReplyTo, Resend: op.Resend}
		admit := l.admit
		// A dead letter has no lineage, without which a newer generation would seem to be the same file, and supersede it.
		if l.v4() && fetch(p, op.Key) == nil {
			admit = l.addGeneration
		}
		g, rejection := admit(p, f)
		if rejection != nil {
			l.reject(p, op, rejection)
			return
		}
		if !l.joinsAttempt(p, g, f) || g.Closed() || g.State == state.Merging {
			return
		}
		if op.Index != nil {
			if g.RecordedChunks().Has(*op.Index) || g.File.End != nil && *op.Index >= g.File.End.Chunks {
				return
			}
			g.Dead = wire.Ranges(g.Dead).With(*op.Index, *op.Index+1)
		}
		g.StallReason = reason.DeadLetter(op)
		l.fail(p, g, g.StallReason)
	})
}

// untrusted counts dead letters that anyone may have written, so it keeps nothing for each.
func (l *Ledger) untrusted(op *wire.Untrusted) {
	source, _ := l.partition(op.Partition)
	addRetryable(source, op.Retryable)
	l.head.DeadLetters += wire.Ranges(op.Offsets).Minus(wire.Ranges(nil).With(0, source.Counted)).Count()
	for _, letter := range op.Samples {
		if letter.Offset >= source.Counted {
			letter.Partition = op.Partition
			l.head.RecentDeadLetters = appendRecent(l.head.RecentDeadLetters, &state.DeadLetter{Letter: letter, Time: l.head.Time})
		}
	}
	source.Counted = max(source.Counted, wire.Ranges(op.Offsets).End())
}

// reject tells the sender of a generation that cannot be admitted. Its path must
// not hold it, or it would supersede every version that is dated correctly.
func (l *Ledger) reject(p *state.Path, op *wire.DeadLetter, why *wire.Rejection) {
	if !l.v3() || l.hasEnded(op.Key) {
		return
	}
	l.recordEnd(p, &state.Generation{
		File: &wire.File{Key: op.Key, ReplyTo: op.ReplyTo}, State: state.Failed, Updated: l.head.Time,
		Ending: &state.Ending{State: state.Failed, Reason: reason.Rejected(why), Final: true},
	}, false)
	l.rememberEnded(op.Key)
}
