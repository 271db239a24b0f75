package ledger

import (
	"maps"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
	"chunkline/source/chunk"
)

// The ledger can wait only for the files that it has heard of (markers.go). This file decides whether a marker's
// folder may have others. Such a marker stays held until its sender sends it again and names the site as complete, or
// an operator replays it.

// namedComplete reports whether a marker's sender has this site's answer for every file of the folder.
func (l *Ledger) namedComplete(marker *state.Generation) bool {
	return slices.Contains(marker.File.End.Marker.Folder.GetComplete(), l.head.Site.GetId())
}

// whyIncomplete says why the ledger may not have heard of all of a marker's files, or returns "".
func (l *Ledger) whyIncomplete(marker *state.Generation) string {
	m := marker.File.End.Marker
	mirrored := !slices.Contains(l.head.Pipeline.GetTopics(), m.Topic) // so that its offsets mean nothing here
	switch {
	case m.Folder != nil && !mirrored:
		return l.whyUnread(m)
	case l.followsGap(marker):
		return reason.MarkerAfterGap
	case l.followsOpenGap(m, mirrored):
		return reason.MarkerAfterOpenGap
	}
	return ""
}

// whyUnread says why the site has not read all from where a folder begins to its marker's offsets, or returns "".
func (l *Ledger) whyUnread(m *wire.Marker) string {
	if len(m.Folder.Since) == 0 {
		return reason.MarkerBeforeLog
	}
	for n, since := range m.Folder.Since {
		p := l.findPartition(m.Topic, int32(n))
		switch {
		case since == chunk.NoRecord:
		case n >= len(m.Offsets) || since > m.Offsets[n]: // the log has shrunk since
			return reason.MarkerBeforeLog
		case p == nil || !l.ofLatestTopic(p): // the marker waits for its offset there, and is checked again
		case since < min(p.Began, m.Offsets[n]):
			return reason.MarkerBeforeStart
		case wire.Ranges(p.Missed).Touches(since, m.Offsets[n]):
			return reason.MarkerAfterMissed
		}
	}
	return ""
}

// followsRefused reports whether records among those of a marker's folder were refused for want of a key or a trust
// entry. They may be of its files, so the marker waits for a retry that lets them through.
func (l *Ledger) followsRefused(marker *state.Generation) bool {
	m := marker.File.End.Marker
	for n, since := range m.Folder.GetSince() {
		if since != chunk.NoRecord && n < len(m.Offsets) && wire.Ranges(l.findPartition(m.Topic, int32(n)).GetRetryable()).Touches(since, m.Offsets[n]) {
			return true
		}
	}
	return false
}

// followsOpenGap is for a marker that does not say where its folder begins. Any earlier gap may have held its files,
// until that is made good or acknowledged. A truncation is found only by having read the records that it removed.
func (l *Ledger) followsOpenGap(m *wire.Marker, mirrored bool) bool {
	open := l.head.Site.GetOpenGaps()
	return open > maxRecent || slices.ContainsFunc(l.latestGaps(open), func(found *state.Gap) bool {
		gap, p := found.Gap, found.Gap.Partition
		switch {
		case gap.Reason != wire.GapDeleted && gap.Reason != wire.GapRecreated:
			return false
		case mirrored || gap.Reason == wire.GapRecreated:
			return mirrored || p.Topic == m.Topic
		}
		return p.Topic == m.Topic && p.Number >= 0 && int(p.Number) < len(m.Offsets) && gap.First < m.Offsets[p.Number]
	})
}

// holdMarkersOf keeps the markers held whose offsets are those of a topic that has been replaced.
func (l *Ledger) holdMarkersOf(topic string) {
	for _, name := range slices.Sorted(maps.Keys(l.paths.markers)) {
		if g := l.paths.active[name].Newest((*state.Generation).Held); g.HoldReason == "" && g.File.End.Marker.Topic == topic {
			l.edit(name, func(*state.Path) { g.HoldReason = reason.MarkerBeforeLog })
		}
	}
}
