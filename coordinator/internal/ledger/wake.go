package ledger

import (
	"maps"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// A marker, or a search for a delta's base, waits for one thing at a time: a path, or an offset.
// The path table indexes them by that, so they cost nothing until it changes. They are then
// woken, and looked at before the command ends.

// pathSets holds a set of paths for each name.
type pathSets map[string]map[string]bool

func (s pathSets) set(name, path string, member bool) {
	if member && s[name] == nil {
		s[name] = map[string]bool{}
	}
	if setMember(s[name], path, member); len(s[name]) == 0 {
		delete(s, name)
	}
}

// wake has the given paths looked at.
func (l *Ledger) wake(paths map[string]bool) {
	if l.v4() {
		maps.Copy(l.woken, paths)
	}
}

// wakeAfterEdit wakes the markers and recipes that wait for a path, and the path's own marker.
func (l *Ledger) wakeAfterEdit(name string) {
	l.wake(l.paths.awaiting[name])
	l.wake(l.paths.awaitingBase[name])
	if l.v4() && l.paths.markers[name] {
		l.woken[name] = true
	}
}

// wakeReaders wakes the paths that wait for an offset which a partition has reached.
func (l *Ledger) wakeReaders(p *state.Partition) {
	l.paths.unread.upTo(p.Partition.Topic, p.Partition.Number, heard(p), func(name string) { l.woken[name] = true })
}

// checkWoken looks at the paths that were woken, and then at those that this has woken in turn.
func (l *Ledger) checkWoken() {
	for len(l.woken) > 0 {
		names := slices.Sorted(maps.Keys(l.woken))
		clear(l.woken)
		for _, name := range names {
			if p := l.paths.active[name]; p != nil {
				l.continueSearch(p)
			}
			if p := l.paths.active[name]; p != nil {
				l.checkLoans(p)
			}
			if p := l.paths.active[name]; p != nil {
				l.checkMirror(p)
			}
			if l.paths.markers[name] {
				l.checkMarker(name)
			}
		}
	}
}

// heard returns the offset before which the ledger has heard of all of a partition's records.
func heard(p *state.Partition) int64 {
	offset := max(p.Committed, p.Read)
	if queued := p.Retry.GetQueued(); len(queued) > 0 {
		return min(offset, queued[0])
	}
	return offset
}

// reached reports whether the ledger has heard of all records before an offset.
func (l *Ledger) reached(o *wire.Offset) bool {
	p := l.findPartition(o.Topic, o.Partition)
	return o.Offset <= 0 || p != nil && heard(p) >= o.Offset && l.ofLatestTopic(p)
}

// noteRead takes in how far a worker has read, which may be past what it commits.
func (l *Ledger) noteRead(op *wire.Watermarks) {
	for _, o := range op.Read {
		if o.Partition == nil {
			continue
		}
		if p, _ := l.partition(o.Partition); sameTopic(p.Partition, o.Partition) {
			p.Read = o.Offset
			l.wakeReaders(p)
		}
	}
}
