package ledger

import (
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// history is how many of a path's generations are remembered once they have ended.
const history = 8

// admit returns the generation that f names, which is added if it is new. It may end at
// once, so it must know from the start who sent it and where its event is to be copied.
func (l *Ledger) admit(p *state.Path, f *wire.File) (*state.Generation, *wire.Rejection) {
	if g := fetch(p, f.Key); g != nil {
		return g, nil
	}
	g, rejection := l.addGeneration(p, f)
	if rejection == nil {
		l.advance(p)
	}
	return g, rejection
}

// addGeneration adds a new generation to its path, and does not yet compare it with the others.
func (l *Ledger) addGeneration(p *state.Path, f *wire.File) (*state.Generation, *wire.Rejection) {
	key := f.Key
	created, allowed := key.Created.AsTime(), time.Duration(l.head.Settings.MaxClockAhead)
	if created.After(time.Unix(0, l.head.Time).Add(allowed)) {
		return nil, reason.ClockAhead(created, allowed)
	}
	g := &state.Generation{File: &wire.File{Key: key}, State: state.Receiving}
	if l.v3() {
		g.File.ReplyTo = f.ReplyTo
	}
	if l.v4() {
		g.File.Source, g.File.Signer, g.File.Lineage, g.File.Removal = f.Source, f.Signer, f.Lineage, f.Removal
	}
	l.progressed(g)
	if n := len(l.head.RecentGaps); n > 0 && !created.After(time.Unix(0, l.head.RecentGaps[n-1].Time)) {
		g.StallReason = reason.Gap(l.head.RecentGaps[n-1].Gap)
	}
	i, _ := p.Locate(key)
	p.Generations = slices.Insert(p.Generations, i, g)
	if i == 0 {
		resetBackoff(p)
	}
	return g, nil
}

func (l *Ledger) progressed(g *state.Generation) {
	g.Updated, g.Progress, g.Stuck = l.head.Time, l.head.IdleClock, false
}

// advance moves each live generation on as far as the facts allow, and decides which goes first.
func (l *Ledger) advance(p *state.Path) {
	for again := true; again; {
		if l.advanceEach(p); !l.v4() {
			return
		}
		l.lend(p)
		again = l.awaitBases(p) || l.order(p) || emptyShelf(p)
	}
}

// advanceEach ends the generations that are obsolete. One that is complete becomes Merging,
// even before its merge is leased.
func (l *Ledger) advanceEach(p *state.Path) {
	var seen *state.Generation // the nearest newer one that may have been
	for _, g := range p.Generations {
		completeRemoval(g)
		switch {
		case !g.Live():
		case g.Published || !l.v4():
			if newer := p.Successor(g); newer != nil {
				l.supersede(p, g, newer.File)
			}
		case seen != nil:
			l.overtake(p, g, seen.File)
		}
		switch {
		case !g.Live():
		case g.Ending != nil:
			l.end(p, g, g.Ending)
		case p.IsMerging(g) && p.Lease.Whole:
			// What was verified is in the holder's memory. Staged chunks may differ.
			g.State = state.Merging
			if g.Complete() {
				l.verify(p, g, g.Extents)
			}
		case !g.Complete():
			g.State = state.Receiving
		case g.State == state.Receiving && l.verify(p, g, g.Extents):
			g.State = state.Merging
		}
		if g.MayHaveBeenSeen() {
			seen = g
		}
	}
}

// verify fails g unless the extents, which are all its chunks, have the
// sender's checksum.
func (l *Ledger) verify(p *state.Path, g *state.Generation, extents []*wire.Extent) bool {
	got, want := g.File.Sum(extents...).CRC, g.File.End.Crc
	if got != want {
		why := reason.WrongChecksum(got, want)
		if g.File.Encrypted {
			why = reason.WrongSecretChecksum
		}
		l.failPermanently(p, g, why)
	}
	return got == want
}

func (l *Ledger) failPermanently(p *state.Path, g *state.Generation, why string) {
	l.end(p, g, &state.Ending{State: state.Failed, Reason: why, Final: true})
}

// fail fails g until a new chunk or a replay reopens it.
func (l *Ledger) fail(p *state.Path, g *state.Generation, why string) {
	l.end(p, g, &state.Ending{State: state.Failed, Reason: why})
}

// failResendable is fail for a generation that its sender could still send again.
func (l *Ledger) failResendable(p *state.Path, g *state.Generation, why string) {
	l.end(p, g, &state.Ending{State: state.Failed, Reason: why, Resendable: true})
}

// end finishes g. If a write of g may have landed without the ledger hearing of it, the
// ending is only noted, and takes effect after a stat of the destination.
func (l *Ledger) end(p *state.Path, g *state.Generation, ending *state.Ending) {
	if !g.Closed() {
		g.Ending = ending
	}
	switch {
	case !g.Live() || p.IsMerging(g):
	case g.UnknownWrite != 0:
		dropUpload(p, g)
	case g.Published && g.Ending.State == state.Superseded:
		l.markPublished(p, g) // only its restoration is given up
	default:
		g.State = g.Ending.State
		l.release(p, g)
		l.recordEnd(p, g, false)
	}
}

// publish records that g is at the destination.
func (l *Ledger) publish(p *state.Path, g *state.Generation) {
	if before := p.Current(); before != nil && before != g {
		l.noteReplacement(p, g, before)
	}
	restored := g.Published
	if !restored {
		l.deliveries = append(l.deliveries, max(0, instant(l.head.Time).Sub(g.File.Key.Created.AsTime())))
	}
	g.Worker = l.worker
	l.markPublished(p, g)
	l.recordEnd(p, g, restored)
	resetBackoff(p)
	l.reopenDeltasOf(p, g)
}

func (l *Ledger) markPublished(p *state.Path, g *state.Generation) {
	l.release(p, g)
	g.State, g.Published = state.Published, true
	if g.File.End.Marker != nil { // it was found at the destination, so restoring it must not wait
		releaseMarker(g)
	}
	g.Recorded = wire.Ranges{0, g.File.End.Chunks}
	g.Ending, g.StallReason, g.Dead, g.Delta, g.MaybeWritten, g.Diversion, g.Replaces = nil, "", nil, nil, false, nil, ""
}

// release lets go of all that a generation has while it is live.
func (l *Ledger) release(p *state.Path, g *state.Generation) {
	l.unstage(p, g)
	g.SegmentsOnly, g.UnknownWrite, g.Progress, g.Updated = false, 0, 0, l.head.Time
	g.Behind, g.Shelved, g.Stuck, g.Lent, g.Deferred = false, false, false, false, false
}

// unstage lets go of all that g has in the store.
func (l *Ledger) unstage(p *state.Path, g *state.Generation) {
	dropUpload(p, g)
	for _, e := range g.Extents {
		l.unlink(e)
	}
	p.Cleanup = p.Cleanup || g.MayHaveUploads()
	g.Extents, g.Staged = nil, nil
}

// reopen makes g live again. Whatever it had recorded and no longer has staged
// now counts as lost, and so is restored.
func (l *Ledger) reopen(p *state.Path, g *state.Generation) {
	g.State, g.Ending = state.Receiving, nil
	if g.Delta != nil {
		g.Delta.Missed = false
	}
	l.progressed(g)
	resetBackoff(p)
}

// trim forgets what no later command can need of a path's past.
func (l *Ledger) trim(p *state.Path) {
	published, confirmed, kept := p.Current(), p.Newest((*state.Generation).GetConfirmed), 0
	seen := p.Newest((*state.Generation).MayHaveBeenSeen)
	obsolete, missed, spared := false, false, false
	p.Generations = slices.DeleteFunc(p.Generations, func(g *state.Generation) bool {
		if obsolete && !g.Live() && (g.Closed() || l.placeFor(g, published.File) == wire.NotKept) {
			g.Origins = nil
		}
		obsolete = obsolete || g == published
		// A chain of deltas is reopened from its base on, so no link of it may go.
		if missed = missed || g.Delta.GetMissed(); missed && !obsolete && !g.Closed() {
			return false
		}
		if !g.Live() || !l.v4() {
			kept++
		}
		// A replay can deliver the newest one that failed although Kafka has all of it.
		replayable := l.v4() && !spared && !obsolete && !g.Live() && !g.Closed() && inKafka(g)
		spared = spared || replayable
		if kept <= history || g.Live() || replayable || g == published || g == confirmed || g == seen {
			return false
		}
		l.rememberEnded(g.File.Key)
		return true
	})
}
