package ledger

import (
	"cmp"
	"maps"
	"slices"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
)

// maxSources bounds the senders that are remembered, should their names be random.
const maxSources = 10_000

// noteSource notes a record of a file's sender.
func (l *Ledger) noteSource(f *wire.File) {
	name := f.Sender()
	if l.head.Sources[name] == nil {
		l.makeRoomForSource()
		l.head.Sources[name] = &state.Source{Totals: &state.Totals{}}
		if l.v4() {
			l.head.Sources[name].FirstCreated = copyTime(f.Key.Created)
		}
	}
	l.head.Sources[name].LastSeen, l.head.Sources[name].Excused = l.head.Time, false
}

// makeRoomForSource forgets the tenth of the senders that has been silent longest.
func (l *Ledger) makeRoomForSource() {
	if l.head.Sources == nil {
		l.head.Sources = map[string]*state.Source{}
	}
	sources := l.head.Sources
	if len(sources) < maxSources {
		return
	}
	names := slices.SortedFunc(maps.Keys(sources), func(a, b string) int {
		return cmp.Or(cmp.Compare(sources[a].LastSeen, sources[b].LastSeen), cmp.Compare(a, b))
	})
	for _, name := range names[:maxSources/10] {
		delete(sources, name)
	}
}

func (l *Ledger) count(g *state.Generation, restored bool) {
	for _, t := range []*state.Totals{l.head.Totals, l.head.Sources[g.File.Sender()].GetTotals()} {
		switch {
		case t == nil:
		case g.State == state.Superseded:
			t.Superseded++
		case g.State == state.Failed:
			t.Failed++
			if cancelled(g) {
				t.Cancelled++
			}
		case restored:
			t.Restored, t.Bytes = t.Restored+1, t.Bytes+g.File.GetSize()
		default:
			t.Published, t.Bytes = t.Published+1, t.Bytes+g.File.GetSize()
		}
	}
}

// noteReplacement counts g if it takes the place of another sender's file,
// which mostly means that two senders lack prefixes of their own.
func (l *Ledger) noteReplacement(p *state.Path, g, before *state.Generation) {
	if g.File.Sender() == before.File.Sender() {
		return
	}
	l.head.Replacements++
	l.head.RecentReplacements = appendRecent(l.head.RecentReplacements,
		&state.Replacement{Time: l.head.Time, Path: p.Name, Source: g.File.Sender(), Replaced: before.File.Sender()})
	if s := l.head.Sources[g.File.Sender()]; s != nil {
		s.Replacements++
	}
}

// Sources describes the senders, by name. Those that give no name share the empty one.
func (l *Ledger) Sources() api.Sources {
	list := api.Sources{Sources: []api.Source{}}
	for _, name := range slices.Sorted(maps.Keys(l.head.Sources)) {
		s := l.head.Sources[name]
		list.Sources = append(list.Sources, api.Source{Name: name, LastSeen: instant(s.LastSeen), Totals: showTotals(s.Totals), Replacements: s.Replacements})
	}
	return list
}

func showTotals(t *state.Totals) api.Totals {
	return api.Totals{
		Published: t.GetPublished(), Restored: t.GetRestored(), Superseded: t.GetSuperseded(),
		Failed: t.GetFailed(), Cancelled: t.GetCancelled(), Bytes: t.GetBytes(),
	}
}
