package ledger

import (
	"cmp"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// A path may have several live generations, and the newest goes first. The older ones are staged
// but not merged, and end as superseded once a newer one is published. They get their turn if the
// newer one fails, is cancelled or is stuck, or if it needs them as its base. Those that
// would be kept are not held back at all (keep.go).

const (
	// A generation is shelved, and read from Kafka again if its turn comes, once maxSpares complete
	// ones or maxBehind of any kind but deltas are between it and the one that goes first.
	maxSpares, maxBehind = 2, 16
	// defaultStuckAfter applies to settings that have none.
	defaultStuckAfter = int64(5 * time.Minute)
)

// order decides which of a path's live generations are behind a newer one. It reports whether
// one that was shelved has got its turn.
func (l *Ledger) order(p *state.Path) (unshelved bool) {
	var first *state.Generation // the nearest newer one that goes first
	var newer newerOnes
	spares, behind := 0, 0
	ready := false // a newer one could be merged, even if first waits for an older one
	for i, g := range p.Generations {
		if !g.Live() || g.Published {
			continue
		}
		kept, mayGo, passed := l.toBeKept(g, first, &newer)
		if yields(g) && !passed && len(p.Shelf) == 0 && !slices.ContainsFunc(p.Generations[i+1:], couldGo) {
			g.Stuck = false
		}
		// Holding back one that has had leave to write revokes that write, which must not land after the newer one's.
		if g.Behind = first != nil && (goesBefore(first, g) || ready && g.Confirmed) && !mayGo; kept {
			spares, behind = 0, 0 // each different file has its own
		}
		if !g.Behind {
			first, unshelved, g.Shelved = g, unshelved || g.Shelved, false
			ready = ready || couldGo(g)
			continue
		}
		l.holdBack(p, g, spares >= maxSpares || behind >= maxBehind)
		if g.Complete() {
			spares++
		}
		if g.Delta == nil {
			behind++
		}
	}
	return unshelved
}

// giveWay lets an older generation have a turn when the tasks of g keep failing, as for want of room. A
// delta does not give way while it needs the file at the path.
func (l *Ledger) giveWay(p *state.Path, g *state.Generation) {
	if l.v4() && p.Failures >= stuckFailures && inKafka(g) && !g.Published && !g.MaybeWritten && (g.Delta == nil || g.Complete()) {
		g.Stuck = true
	}
}

// yields reports whether g has given way. It gets no task until no other generation could go.
func yields(g *state.Generation) bool { return g.Stuck && inKafka(g) }

func couldGo(g *state.Generation) bool {
	return g.Live() && !g.Published && !g.Stuck && !g.Held() && !g.Deferred && !g.Delta.GetWaiting() && inKafka(g)
}

// hasItsTurn reports whether g may be merged, or have its chunks read from Kafka again.
func hasItsTurn(g *state.Generation) bool { return g.Live() && !g.Waits() && !yields(g) }

// goesBefore reports whether an older generation must wait for a newer one. A delta that waits
// holds back only those that would replace its base.
func goesBefore(newer, older *state.Generation) bool {
	return !newer.Stuck && !older.Lent &&
		(!newer.Delta.GetWaiting() || lender(newer) == "" && older.File.Key.Compare(newer.Delta.Base) > 0)
}

// holdBack makes sure that a generation which is behind can no longer be written by an earlier
// lease, and drops its staged chunks if it is to be shelved.
func (l *Ledger) holdBack(p *state.Path, g *state.Generation, shelve bool) {
	if p.IsMerging(g) {
		return
	}
	if g.Confirmed && g.Upload != "" {
		dropUpload(p, g)
		g.SegmentsOnly = true
	}
	if shelve && !g.Shelved {
		l.unstage(p, g)
		g.Shelved = true
	}
	if !g.Complete() {
		g.State = state.Receiving
	}
}

// mayGetStuck reports whether the generation at position i holds an older one back for want of chunks,
// or keeps a base at another path.
func mayGetStuck(p *state.Path, i int) bool {
	g := p.Generations[i]
	if g.State != state.Receiving || g.Behind || g.Stuck || g.Published || g.MaybeWritten {
		return false
	}
	if lender(g) != "" && !inKafka(g) {
		return true
	}
	for _, older := range p.Generations[i+1:] {
		if older.Live() && !older.Published {
			return older.Behind && !inKafka(g)
		}
	}
	return len(p.Shelf) > 0 && !inKafka(g)
}

// inKafka reports whether the ledger has heard of all of g's chunks.
func inKafka(g *state.Generation) bool {
	return g.File.End != nil && g.RecordedChunks().Covers(0, g.File.End.Chunks)
}

// nextStuck returns a generation that has held an older one back for too long, or a search that has lasted as long.
func (l *Ledger) nextStuck(idleClock int64) (timer, bool) {
	return expired(l.paths.blocking, idleClock-l.stuckAfter())
}

func (l *Ledger) stuckAfter() int64 {
	return cmp.Or(l.head.Settings.GetStuckAfter(), defaultStuckAfter)
}

func (l *Ledger) markStuck() {
	for range maxHousekeeping {
		t, ok := l.nextStuck(l.head.IdleClock)
		if !ok {
			return
		}
		l.edit(t.path, func(p *state.Path) {
			if t.number == searchTimer {
				p.Search = nil // a log has shrunk since its end was listed, so the ends are listed again
			} else {
				p.Generations[t.number].Stuck = true
			}
		})
	}
}

// successor returns the generation that makes g obsolete, or nil. Before version 4 any newer one
// did. The restoration of a published generation also gives way to one that can be written.
func (l *Ledger) successor(p *state.Path, g *state.Generation) *state.Generation {
	if g.Published || !l.v4() {
		return p.Successor(g)
	}
	i, _ := p.Locate(g.File.Key)
	for _, newer := range slices.Backward(p.Generations[:i]) {
		if !newer.MayHaveBeenSeen() {
			continue
		}
		if l.placeFor(g, newer.File) == wire.NotKept {
			return newer
		}
		break
	}
	return nil
}

// supersede ends g in favour of a newer generation.
func (l *Ledger) supersede(p *state.Path, g *state.Generation, by *wire.File) {
	l.end(p, g, &state.Ending{State: state.Superseded, Reason: l.whySuperseded(g, by), Final: true})
}

// whySuperseded has both times if the newer generation may be another sender's, because a clock that is behind looks just like that.
func (l *Ledger) whySuperseded(g *state.Generation, by *wire.File) string {
	if l.v4() && by.Sender() != g.File.Sender() {
		return reason.SupersededByOther(by, g.File.Key)
	}
	return reason.Superseded(by.Key)
}

// whyWaiting says which other generation g waits for, or returns "".
func whyWaiting(g *state.Generation) string {
	switch {
	case !g.Live():
		return ""
	case g.Behind:
		return reason.BehindNewer
	case g.Delta.GetWaiting():
		return reason.AwaitsBase(g.Delta.Base, lender(g))
	case g.Deferred && g.Complete():
		return reason.Deferred
	}
	return ""
}
