package ledger

import (
	"maps"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/source/chunk"
	"chunkline/source/roster"
)

// maxShownRuns bounds the runs of entries that all mirrors together want in a roster entry.
const maxShownRuns = 4096

var mirrorStates = map[wire.Standing]roster.MirrorState{
	wire.Pending: roster.Pending, wire.Applied: roster.Applied, wire.Overtaken: roster.Overtaken, wire.Refused: roster.Refused, wire.Lost: roster.Lost,
}

// showMirrors returns how each mirror stands.
func (l *Ledger) showMirrors() (mirrors []api.Mirror) {
	room := maxShownRuns
	for _, p := range slices.SortedFunc(maps.Values(l.paths.mirrors), func(a, b *state.Path) int { return strings.Compare(a.Name, b.Name) }) {
		m := p.Mirror
		shown := api.Mirror{
			Mirror: roster.Mirror{
				Manifest: showManifest(m.Manifest), Applied: showManifest(m.Applied), State: mirrorStates[m.Standing], Lacks: m.Lacks, Reason: m.Reason, Round: m.Round,
			},
			Include: slices.Clone(m.Takes.GetInclude()), Exclude: slices.Clone(m.Takes.GetExclude()),
			HasLinks: m.Takes.GetHasLinks(), OutsideLinks: m.Takes.GetOutsideLinks(),
		}
		shown.Prefix, _ = chunk.MirrorOf(p.Name)
		for first, end := range wire.Ranges(m.Wanted).Head(room).Runs() {
			shown.Wanted, room = append(shown.Wanted, roster.Entries{First: first, End: end}), room-1
		}
		mirrors = append(mirrors, shown)
	}
	return mirrors
}

func (l *Ledger) rosterMirrors() (mirrors []roster.Mirror) {
	for _, m := range l.showMirrors() {
		mirrors = append(mirrors, m.Mirror)
	}
	return mirrors
}

func showManifest(key *wire.Key) roster.Manifest {
	if key == nil {
		return roster.Manifest{}
	}
	return roster.Manifest{ID: key.Id, Created: key.Created.AsTime()}
}

// Mirrored reports whether a path is a mirror's manifest, or has one of a mirror's files as its newest generation. A
// generation of which no chunk was read intact has no lineage, and counts if it lies within a mirror.
func (l *Ledger) Mirrored(name string) bool {
	p := l.paths.peek(name)
	if p == nil {
		return false
	}
	if f := p.Generations[0].File; f.ChunkSize > 0 || chunk.IsManifest(name) {
		return chunk.IsManifest(name) || chunk.IsMirrorID(f.Lineage)
	}
	for dir := name; dir != ""; {
		if dir = dir[:max(0, strings.LastIndexByte(dir, '/'))]; l.paths.mirrors[chunk.MirrorID(dir)] != nil {
			return true
		}
	}
	return false
}
