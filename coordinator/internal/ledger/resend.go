package ledger

import (
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// A sender that owes this site a file sends the same generation again, addressed to it and with a number. Each
// number begins an attempt: the ledger drops what it has of the generation, and from then on ignores the records of
// earlier attempts, which may be references or have another chunk size. A sender that only lacks a receipt asks for it.

// maxDelivered bounds the published generations that are remembered by a hash after their paths are forgotten.
const maxDelivered = 1 << 18

// joinsAttempt reports whether records that describe f count for g. It begins g afresh if they are of a later attempt.
func (l *Ledger) joinsAttempt(p *state.Path, g *state.Generation, f *wire.File) bool {
	switch {
	case g.State == state.Published && g.File.Mirrored() && f.Resend > g.File.Resend: // the site has found it missing or altered
		l.beginAttempt(p, g, f)
	case g.State == state.Published || g.State == state.Superseded: // the records can only repeat its receipt
	case f.Resend < g.File.Resend:
		return false
	case f.Resend == g.File.Resend && !g.Asked:
	case p.IsMerging(g) || g.UnknownWrite != 0:
		// The earlier attempt may be at the destination, so it is not dropped. In case it is not, it takes the new chunks.
		if f.ChunkSize != g.File.ChunkSize {
			return false
		}
		g.File.Resend = f.Resend
	default:
		l.beginAttempt(p, g, f)
	}
	return true
}

func (l *Ledger) beginAttempt(p *state.Path, g *state.Generation, f *wire.File) {
	l.release(p, g)
	if g.Published {
		f = recut(g.File, f)
	}
	if f.ChunkSize > 0 {
		f.Stripe = f.LegalStripe()
	}
	g.File, g.Recorded, g.Origins, g.Dead, g.Delta, g.Asked = f, nil, nil, nil, nil, false
	g.StallReason, g.Awaited, g.HoldReason, g.Unread = "", "", "", nil
	l.reopen(p, g)
	l.advance(p) // a newer generation may go first, or have superseded it
}

// editUpload is editGeneration for an op about an upload. The worker of an earlier attempt must not learn of a later
// one's upload, in which its parts may not fit.
func (l *Ledger) editUpload(op *wire.Upload, change func(*state.Path, *state.Generation)) *wire.View {
	if g := withShelf(l.paths.active[op.Key.Path]).Find(op.Key); g != nil && g.File.Resend != op.Resend {
		return view(nil)
	}
	return l.editGeneration(op.Key, change)
}

// recut returns a published file in the chunks of a resend. All else stays, so that a resend can only restore it.
func recut(published, resent *wire.File) *wire.File {
	f := copyFile(published)
	if f.Resend = resent.Resend; resent.ChunkSize > 0 && resent.ChunkSize != f.ChunkSize {
		f.ChunkSize, f.Stripe = resent.ChunkSize, resent.Stripe
		f.End.Chunks = max(1, (f.GetSize()+f.ChunkSize-1)/f.ChunkSize)
	}
	return f
}

// ask answers a request for a receipt. A live generation answers when it ends. One that the ledger does not know is
// admitted without any chunk, so that a stat decides.
func (l *Ledger) ask(op *wire.Ask) {
	l.edit(op.File.Key.Path, func(p *state.Path) {
		f := copyFile(op.File)
		if l.deliveredBefore(p, f) {
			l.repeatDelivery(p, f)
			return
		}
		if g := fetch(p, f.Key); g != nil {
			if !g.Live() {
				l.repeatEvent(p, g)
			}
			return
		}
		if g, _ := l.admit(p, f); g != nil && g.Live() {
			f.Stripe = f.LegalStripe()
			g.File, g.Asked, g.Rechecked = f, true, true
			l.recheckNow(p)
		}
	})
}

// answerAsks fails the generations that were only asked for, after a stat that has not found them.
func (l *Ledger) answerAsks(p *state.Path) {
	for _, g := range p.Generations {
		if g.Asked && g.Live() && g.Ending == nil {
			l.failResendable(p, g, reason.NotHere)
		}
	}
}

// foundAgain reports whether g, which has just ended, is one that this ledger published and then forgot. Its event is
// only a repeat then. For an older one the executors may never have run, since the ledger that published it was lost.
func (l *Ledger) foundAgain(g *state.Generation) bool {
	if g.State != state.Published {
		return false
	}
	addressed := g.Asked || g.File.Resend != 0
	g.Asked = false
	return addressed && !g.Confirmed && !g.File.Key.Created.AsTime().Before(time.Unix(0, l.head.Began))
}

// deliveredBefore reports whether an addressed record is of a generation that was published here, and that its path
// has forgotten. It first has the path forget what ended at an earlier destination, which says nothing about this one.
func (l *Ledger) deliveredBefore(p *state.Path, f *wire.File) bool {
	if p.Lease == nil {
		p.Generations = slices.DeleteFunc(p.Generations, l.endedElsewhere)
	}
	return fetch(p, f.Key) == nil && !f.Mirrored() && slices.Contains(l.head.Site.GetDelivered(), hashOf(f.Key))
}

// repeatDelivery repeats the event of a generation that deliveredBefore has found.
func (l *Ledger) repeatDelivery(p *state.Path, f *wire.File) {
	g := &state.Generation{File: f, State: state.Published, Published: true, Updated: l.head.Time, Recorded: wire.Ranges{0, f.End.Chunks}}
	l.queueEvent(l.event(p, g, false))
}

// rememberForgotten keeps what must outlast a path: that its file has arrived, even if a consumer has taken it, and
// where the records of a generation lay that has not.
func (l *Ledger) rememberForgotten(r *row) {
	if !l.v4() {
		return
	}
	p, s := l.paths.read(r), l.site()
	l.head.Forgotten = max(l.head.Forgotten, r.updated)
	if g := p.Current(); g != nil { // its sender's clock may be ahead of the coordinator's
		l.head.Forgotten = max(l.head.Forgotten, g.File.Key.Created.AsTime().UnixNano()+1)
	}
	if g := p.Current(); g.GetState() == state.Published && !l.endedElsewhere(g) {
		if len(s.Delivered) >= maxDelivered {
			s.Delivered = slices.Delete(s.Delivered, 0, maxDelivered/8)
		}
		s.Delivered = append(s.Delivered, hashOf(g.File.Key))
	}
	if g := p.Generations[0]; g.State == state.Failed && !g.Published && !cancelled(g) {
		for _, o := range g.Origins {
			if partition := l.findPartition(o.Topic, o.Partition); partition != nil {
				addMissed(partition, o.First, o.Last+1)
			}
		}
	}
}
