package ledger

import (
	"fmt"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/ledger/internal/state"
	"chunkline/source/chunk"
)

// history is how many generations of a path are remembered.
const history = 8

func live(g *state.Generation) bool {
	return g.State == state.State_STATE_RECEIVING || g.State == state.State_STATE_MERGING
}

// closed reports whether no chunk of g will be needed again.
func closed(g *state.Generation) bool {
	return g.State == state.State_STATE_PUBLISHED || g.Ending.GetFinal()
}

func complete(g *state.Generation) bool {
	return g.File.End != nil && wire.Ranges(g.Staged).Covers(0, g.File.End.Chunks)
}

func hasLost(g *state.Generation) bool { return !slices.Equal(g.Recorded, g.Staged) }

// merging reports whether g is leased for a merge.
func merging(p *state.Path, g *state.Generation) bool {
	return p.Lease.GetKind() == wire.Task_KIND_MERGE && p.Lease.Key.Compare(g.File.Key) == 0
}

// pinned reports whether g may be at the destination, or on its way there,
// unknown to the ledger. Such a generation cannot end until that is decided.
func pinned(p *state.Path, g *state.Generation) bool { return g.Doubt != 0 || merging(p, g) }

// mayHaveUploads reports whether workers may have opened an upload for g.
func mayHaveUploads(g *state.Generation) bool {
	f := g.File
	return f.ChunkSize > 0 && (f.Size == nil || *f.Size >= f.Stripe*f.ChunkSize)
}

func first(p *state.Path, match func(*state.Generation) bool) *state.Generation {
	if i := slices.IndexFunc(p.GetGenerations(), match); i >= 0 {
		return p.Generations[i]
	}
	return nil
}

func find(p *state.Path, key *wire.Key) *state.Generation {
	return first(p, func(g *state.Generation) bool { return g.File.Key.Compare(key) == 0 })
}

func newestLive(p *state.Path) *state.Generation { return first(p, live) }

// current returns the newest generation that was ever published.
func current(p *state.Path) *state.Generation { return first(p, (*state.Generation).GetPublished) }

// successor returns the generation that makes g obsolete. Any newer one does,
// unless g is being restored: that gives way only to one that can be written,
// or may have been.
func successor(p *state.Path, g *state.Generation) *state.Generation {
	return first(p, func(other *state.Generation) bool {
		return other.File.Key.Compare(g.File.Key) > 0 &&
			(!g.Published || other.Published || other.Attempted || other.State == state.State_STATE_MERGING)
	})
}

// admit returns the generation with the given key, which is added if it is new. It
// may end at once, so it must know from the start where its event is to be copied.
func (l *Ledger) admit(p *state.Path, key *wire.Key, replyTo string) (*state.Generation, error) {
	i, known := slices.BinarySearchFunc(p.Generations, key, func(g *state.Generation, key *wire.Key) int {
		return key.Compare(g.File.Key)
	})
	if known {
		return p.Generations[i], nil
	}
	created, allowed := key.Created.AsTime(), time.Duration(l.head.Settings.MaxClockAhead)
	if created.After(time.Unix(0, l.head.Time).Add(allowed)) {
		return nil, fmt.Errorf("file.created: %s is more than %s ahead of the coordinator's clock", created.Format(time.RFC3339), allowed)
	}
	g := &state.Generation{File: &wire.File{Key: key}, State: state.State_STATE_RECEIVING}
	if l.v3() {
		g.File.ReplyTo = replyTo
	}
	l.progressed(g)
	if n := len(l.head.RecentGaps); n > 0 && !created.After(time.Unix(0, l.head.RecentGaps[n-1].Time)) {
		g.Suspicion = suspicion(l.head.RecentGaps[n-1].Gap)
	}
	p.Generations = slices.Insert(p.Generations, i, g)
	if i == 0 {
		clearSetbacks(p)
	}
	l.advance(p)
	return g, nil
}

func (l *Ledger) progressed(g *state.Generation) {
	g.Updated, g.Progress = l.head.Time, l.head.IdleClock
}

// advance moves each live generation on as far as the facts allow.
func (l *Ledger) advance(p *state.Path) {
	for _, g := range p.Generations {
		if !live(g) {
			continue
		}
		if newer := successor(p, g); newer != nil {
			l.supersede(p, g, newer.File.Key)
		}
		switch {
		case !live(g):
		case g.Ending != nil:
			l.end(p, g, g.Ending)
		case merging(p, g) && p.Lease.Whole:
			// What was verified is in the holder's memory. Staged chunks may differ.
			g.State = state.State_STATE_MERGING
			if complete(g) {
				l.verify(p, g, g.Extents)
			}
		case !complete(g):
			g.State = state.State_STATE_RECEIVING
		case g.State == state.State_STATE_RECEIVING && l.verify(p, g, g.Extents):
			g.State = state.State_STATE_MERGING
		}
	}
}

// verify fails g unless the extents, which are all its chunks, have the
// sender's checksum.
func (l *Ledger) verify(p *state.Path, g *state.Generation, extents []*wire.Extent) bool {
	got, want := g.File.Sum(extents...).CRC, g.File.End.Crc
	if got != want {
		l.condemn(p, g, fmt.Sprintf("wrong checksum: the chunks add up to %s, and file.crc64 is %s", chunk.FormatCRC(got), chunk.FormatCRC(want)))
	}
	return got == want
}

func (l *Ledger) supersede(p *state.Path, g *state.Generation, by *wire.Key) {
	l.end(p, g, &state.Ending{State: state.State_STATE_SUPERSEDED, Reason: "superseded by generation " + by.Id, Final: true})
}

// condemn fails g for good.
func (l *Ledger) condemn(p *state.Path, g *state.Generation, reason string) {
	l.end(p, g, &state.Ending{State: state.State_STATE_FAILED, Reason: reason, Final: true})
}

// fail fails g until a new chunk or a replay reopens it.
func (l *Ledger) fail(p *state.Path, g *state.Generation, reason string) {
	l.end(p, g, &state.Ending{State: state.State_STATE_FAILED, Reason: reason})
}

// lose is fail for a generation that its sender could still mend.
func (l *Ledger) lose(p *state.Path, g *state.Generation, reason string) {
	l.end(p, g, &state.Ending{State: state.State_STATE_FAILED, Reason: reason, Resendable: true})
}

// end ends g, or if it is pinned, begins to fence it.
func (l *Ledger) end(p *state.Path, g *state.Generation, ending *state.Ending) {
	if !closed(g) {
		g.Ending = ending
	}
	switch {
	case !live(g) || merging(p, g):
	case g.Doubt != 0:
		dropUpload(p, g)
	case g.Published && g.Ending.State == state.State_STATE_SUPERSEDED:
		l.markPublished(p, g) // only its restoration is given up
	default:
		g.State = g.Ending.State
		l.release(p, g)
		l.conclude(p, g, false)
	}
}

// publish records that g is at the destination.
func (l *Ledger) publish(p *state.Path, g *state.Generation) {
	if before := current(p); before != nil && before != g {
		l.noteReplacement(p, g, before)
	}
	restored := g.Published
	g.Worker = l.worker
	l.markPublished(p, g)
	l.conclude(p, g, restored)
	clearSetbacks(p)
}

func (l *Ledger) markPublished(p *state.Path, g *state.Generation) {
	l.release(p, g)
	g.State, g.Published = state.State_STATE_PUBLISHED, true
	g.Recorded = wire.Ranges{0, g.File.End.Chunks}
	g.Ending, g.Suspicion, g.Dead = nil, "", nil
}

// release lets go of all that g has in the store.
func (l *Ledger) release(p *state.Path, g *state.Generation) {
	dropUpload(p, g)
	for _, e := range g.Extents {
		l.unlink(e)
	}
	p.Tidy = p.Tidy || mayHaveUploads(g)
	g.Extents, g.Staged, g.SegmentsOnly, g.Doubt, g.Progress = nil, nil, false, 0, 0
	g.Updated = l.head.Time
}

// reopen makes g live again. Whatever it had recorded and no longer has staged
// now counts as lost, and so is refetched.
func (l *Ledger) reopen(p *state.Path, g *state.Generation) {
	g.State, g.Ending = state.State_STATE_RECEIVING, nil
	l.progressed(g)
	clearSetbacks(p)
}

// trim forgets what no later command can need of a path's past.
func (l *Ledger) trim(p *state.Path) {
	published, attempted, kept := current(p), first(p, (*state.Generation).GetAttempted), 0
	obsolete := false
	p.Generations = slices.DeleteFunc(p.Generations, func(g *state.Generation) bool {
		if obsolete && !live(g) {
			g.Origins = nil
		}
		obsolete = obsolete || g == published
		kept++
		if kept <= history || live(g) || g == published || g == attempted {
			return false
		}
		l.rememberEnded(g.File.Key)
		return true
	})
}
