package ledger

import (
	"cmp"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// maxHousekeeping bounds the expiries, and the paths forgotten, of one command.
const maxHousekeeping = 1000

func (l *Ledger) expire() {
	for range maxHousekeeping {
		t, cause, ok := l.nextExpiry(l.head.IdleClock)
		if !ok {
			return
		}
		l.edit(t.path, func(p *state.Path) {
			var g *state.Generation
			if t.number == shelfTimer {
				g = fetch(p, p.Shelf[len(p.Shelf)-1].File.Key)
			} else {
				g = p.Generations[t.number]
			}
			l.failResendable(p, g, reason.Expired(cmp.Or(g.StallReason, cause), missing(g), total(g) == 0))
		})
	}
}

func (l *Ledger) nextExpiry(idleClock int64) (t timer, cause string, ok bool) {
	s := l.head.Settings
	if t, ok = expired(l.paths.stalled, idleClock-min(s.ExpireAfter, l.leases(stallLeases))); ok {
		return t, "", true
	}
	if t, ok = expired(l.paths.idle, idleClock-s.ExpireAfter); ok {
		return t, reason.NoProgress(time.Duration(s.ExpireAfter)), true
	}
	if l.paths.unfinished <= s.MaxUnfinished {
		return t, "", false
	}
	if t, ok = l.paths.shelves.Min(); ok { // many newer ones are there to take its place
		return t, reason.TooManyUnfinished(s.MaxUnfinished), true
	}
	t, ok = l.paths.idle.Min()
	if stalledLongest, found := l.paths.stalled.Min(); found && (!ok || stalledLongest.at < t.at) {
		t, ok = stalledLongest, true
	}
	return t, reason.TooManyUnfinished(s.MaxUnfinished), ok
}

// total returns the number of g's chunks, or 0 if that is not known yet. Until
// the last chunk is seen it can be one short: a file may end in an empty chunk.
func total(g *state.Generation) int64 {
	switch f := g.File; {
	case f.End != nil:
		return f.End.Chunks
	case f.Size != nil:
		return max(1, (*f.Size+f.ChunkSize-1)/f.ChunkSize, g.RecordedChunks().End()+1)
	}
	return 0
}

// missing returns the chunks that are known to be missing. With no end in
// sight, that includes the one after the highest.
func missing(g *state.Generation) wire.Ranges {
	recorded, end := g.RecordedChunks(), total(g)
	if end == 0 {
		end = recorded.End() + 1
	}
	return recorded.Gaps(0, end)
}

func (l *Ledger) forget() {
	for range maxHousekeeping {
		oldest, ok := l.nextForgotten(l.head.Time)
		if !ok {
			return
		}
		l.holdMarkersAfter(oldest)
		l.rememberForgotten(oldest)
		l.paths.remove(oldest)
	}
}

// nextForgotten returns the oldest sealed path, if it is too old or there are too many. Failures
// may keep half of the room, so that a large directory cannot crowd one out before its marker comes.
func (l *Ledger) nextForgotten(now int64) (*row, bool) {
	s, failures := l.head.Settings, int64(l.paths.failed.Len())
	tooOld := func(r *row) bool { return now-r.updated > s.ForgetAfter }
	oldest, ok := l.paths.sealed.Min()
	if failed, found := l.paths.failed.Min(); found && (!ok || older(failed, oldest)) {
		if spared := l.v3() && failures <= s.MaxPaths/2 && !tooOld(failed); !spared {
			oldest, ok = failed, true
		}
	}
	return oldest, ok && (int64(l.paths.sealed.Len())+failures > s.MaxPaths || tooOld(oldest))
}
