package ledger

import (
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// A page of a replay ends at whichever comes first.
const (
	replayPaths = 500
	replayScan  = 50_000
)

func (l *Ledger) replay(op *wire.Replay) *wire.Replayed {
	result := &wire.Replayed{}
	if op.Path != "" {
		result.Paths = []*wire.Replayed_Path{{Path: op.Path}}
	} else {
		scanned := 0
		l.paths.scan(op.Prefix, op.After, func(r *row) bool {
			if !op.FailedOnly || r.state == state.Failed {
				result.Paths = append(result.Paths, &wire.Replayed_Path{Path: r.name})
			}
			if scanned++; scanned == replayScan || len(result.Paths) == replayPaths {
				result.Next = r.name
			}
			return result.Next == ""
		})
	}
	for _, entry := range result.Paths {
		l.edit(entry.Path, func(p *state.Path) {
			if marker := p.Newest((*state.Generation).Held); marker != nil && op.Path != "" {
				releaseMarker(marker) // only one that is named, so that a replay of its directory does not
			}
			entry.Refusal = l.replayPath(p, op.FailedOnly)
		})
	}
	return result
}

// replayPath begins to deliver the path's newest generation, or says why it
// cannot. If that one has failed, it may well fail again, so the one that was
// published before it is replayed too.
func (l *Ledger) replayPath(p *state.Path, failedOnly bool) string {
	if len(p.Generations) == 0 {
		return reason.UnknownPath
	}
	newest, earlier := p.Generations[0], p.Current()
	fallback := !newest.Live() && earlier != nil && earlier != newest && p.Successor(earlier) == nil &&
		(!failedOnly || earlier.Ending != nil)
	refusal := l.replayGeneration(p, newest)
	// Those in between may be its bases, or the newest that can be delivered.
	for _, g := range p.Generations[1:] {
		if l.v4() && !g.Live() && !g.Published && l.successor(p, g) == nil && l.replayGeneration(p, g) == "" {
			refusal = ""
		}
	}
	if fallback && l.replayGeneration(p, earlier) == "" {
		return ""
	}
	return refusal
}

func (l *Ledger) replayGeneration(p *state.Path, g *state.Generation) string {
	switch {
	case g.Live():
		resetBackoff(p)
	case g.State == state.Published:
		p.Replay, p.ReadBack = true, l.v4()
	case g.Closed() || len(g.Recorded) == 0:
		return reason.MustResend(g.Ending.Reason)
	default:
		l.reopen(p, g)
	}
	return ""
}

// suspect returns the published generation if a stat must not trust its metadata: when an
// operator replays it, and from then on until it is restored. Otherwise it returns nil.
func suspect(p *state.Path) *wire.File {
	g := p.Current()
	if g == nil || g.State == state.Published && (!p.ReadBack || !p.Lease.Replay) {
		return nil
	}
	if key := p.Lease.Key; key != nil && key.Compare(g.File.Key) != 0 { // a newer one replaces it anyway
		return nil
	}
	if g.File.End.GetCrc() == 0 { // it is empty, or was found at a store that did not tell its CRC
		return nil
	}
	return copyFile(g.File)
}
