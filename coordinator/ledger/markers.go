package ledger

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/reason"
	"chunkline/coordinator/ledger/internal/state"
)

// A marker, such as _SUCCESS, is published only after the files that its sender sent before
// it to its directory and below. Its sender has had their receipts, but another pipeline
// may be reading a backlog, in which the tiny marker would be complete first. So the ledger
// holds it until it has heard of all records up to the marker's offsets, which makes those
// files known, and then until each of them is published.

// markerInterval lets one check of the markers serve many log entries.
const markerInterval = int64(50 * time.Millisecond)

// touchMarkers notes that a marker may now be free.
func (l *Ledger) touchMarkers() {
	if len(l.paths.markers) > 0 && l.head.MarkersDue == 0 {
		l.head.MarkersDue = l.head.Clock + markerInterval
	}
}

func (l *Ledger) markersDue(clock int64) bool {
	return l.head.MarkersDue != 0 && l.head.MarkersDue <= clock
}

func (l *Ledger) releaseMarkers() {
	if !l.markersDue(l.head.Clock) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(l.paths.markers)) {
		g := l.paths.active[name].Newest((*state.Generation).Held)
		if g.HoldReason == "" && l.followsGap(g) {
			l.edit(name, func(*state.Path) { g.HoldReason = reason.MarkerAfterGap })
		}
		if _, unread := l.unreadPartition(g); unread || g.HoldReason != "" {
			continue
		}
		if awaited := l.firstUnpublished(g); awaited == "" || awaited != g.Awaited {
			l.edit(name, func(*state.Path) {
				if g.Awaited = awaited; awaited == "" {
					releaseMarker(g)
				}
			})
		}
	}
	l.head.MarkersDue = 0
}

func releaseMarker(g *state.Generation) {
	g.File, g.Awaited, g.HoldReason = copyFile(g.File), "", "" // the copy has no Marker
}

// followsGap reports whether retention has deleted unread records that may be of the marker's
// files. A marker that was made after the gap was found is taken to follow later ones.
func (l *Ledger) followsGap(marker *state.Generation) bool {
	m, created := marker.File.End.Marker, marker.File.Key.Created.AsTime()
	return slices.ContainsFunc(l.head.RecentGaps, func(found *state.Gap) bool {
		p := found.Gap.Partition
		return found.Gap.Reason == wire.GapDeleted && created.Before(time.Unix(0, found.Time)) &&
			p.Topic == m.Topic && p.Number >= 0 && int(p.Number) < len(m.Offsets) && found.Gap.First < m.Offsets[p.Number]
	})
}

// holdMarkersAfter keeps the markers held that wait for a path which is about to be forgotten.
func (l *Ledger) holdMarkersAfter(r *row) {
	if r.state == state.Published {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(l.paths.markers)) {
		dir, _ := path.Split(name)
		g := l.paths.active[name].Newest((*state.Generation).Held)
		if g.HoldReason == "" && strings.HasPrefix(r.name, dir) && holdsBack(l.paths.read(r), g) {
			l.edit(name, func(*state.Path) { g.HoldReason = reason.MarkerAfterForgotten(r.name) })
		}
	}
}

// unreadPartition returns a partition of which the ledger has not heard up to the marker's
// offset. Offsets of another topic, as from before a mirror, mean nothing here.
func (l *Ledger) unreadPartition(marker *state.Generation) (number int32, found bool) {
	m := marker.File.End.Marker
	if !slices.Contains(l.head.Pipeline.GetTopics(), m.Topic) {
		return 0, false
	}
	for n, offset := range m.Offsets {
		var heard int64
		if i, known := l.searchPartition(&wire.Partition{Topic: m.Topic, Number: int32(n)}); known {
			p := l.head.Partitions[i]
			if heard = max(p.Committed, p.Read); len(p.Retry.GetQueued()) > 0 {
				heard = min(heard, p.Retry.Queued[0])
			}
		}
		if heard < offset {
			return int32(n), true
		}
	}
	return 0, false
}

// firstUnpublished returns the first path that holds a marker back, or "". It goes on from
// the one that did so last, so a directory is scanned once however long it takes to arrive.
func (l *Ledger) firstUnpublished(marker *state.Generation) (name string) {
	if marker.Awaited != "" && holdsBack(l.paths.peek(marker.Awaited), marker) {
		return marker.Awaited
	}
	dir, _ := path.Split(marker.File.Key.Path)
	l.paths.scan(dir, marker.Awaited, func(r *row) bool {
		if r.state != state.Published && r.name != marker.File.Key.Path && holdsBack(l.paths.read(r), marker) {
			name = r.name
		}
		return name == ""
	})
	return name
}

// holdsBack reports whether p, which may be nil, has a generation that the marker follows,
// and has published neither that one nor a later one. A generation that its sender has
// cancelled may be of a file that no longer exists, so it is not waited for.
func holdsBack(p *state.Path, marker *state.Generation) bool {
	followed := p.Newest(func(g *state.Generation) bool {
		sameSender := g.File.Sender() == marker.File.Sender() || g.File.ChunkSize == 0 // a dead letter names no sender
		return sameSender && !g.Ending.GetCancelled() && g.File.Key.Created.AsTime().Before(marker.File.Key.Created.AsTime())
	})
	if followed == nil {
		return false
	}
	published := p.Current()
	return published == nil || published.File.Key.Compare(followed.File.Key) < 0
}

// whyHeld says what a marker waits for, and whether that has failed.
func (l *Ledger) whyHeld(marker *state.Generation) (why string, failed bool) {
	if marker.HoldReason != "" {
		return marker.HoldReason, true
	}
	if n, unread := l.unreadPartition(marker); unread {
		return reason.MarkerUnread(marker.File.End.Marker, n), false
	}
	p := l.paths.peek(marker.Awaited)
	if p == nil {
		return reason.MarkerUnchecked, false
	}
	if g := p.Generations[0]; g.State == state.Failed {
		return reason.MarkerAfterFailure(p.Name, g.Ending.Reason), true
	}
	return reason.MarkerAfter(p.Name), false
}

// noteRead takes in how far a worker has read under at-least-once.
func (l *Ledger) noteRead(op *wire.Floors) {
	for _, o := range op.Read {
		if o.Partition == nil {
			continue
		}
		if p, _ := l.partition(o.Partition); sameTopic(p.Partition, o.Partition) {
			p.Read = o.Offset
		}
	}
}
