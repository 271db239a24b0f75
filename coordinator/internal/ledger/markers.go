package ledger

import (
	"maps"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger/internal/state"
	"chunkline/coordinator/internal/reason"
)

// A marker, such as _SUCCESS, is published only after the files that its sender sent before
// it to its directory and below. Its sender has had their receipts, but another pipeline
// may be reading a backlog, in which the tiny marker would be complete first. So the ledger
// holds it until it has heard of all records up to the marker's offsets, which makes those
// files known, and then until each of them is published.

// markerInterval is how long version 3 waits after a command before it checks all markers. Later
// versions check a marker when it is woken (wake.go).
const markerInterval = int64(50 * time.Millisecond)

// pollMarkers applies the rule of version 3 at the end of a command.
func (l *Ledger) pollMarkers(changed bool) {
	if changed && len(l.paths.markers) > 0 && l.head.MarkersDue == 0 {
		l.head.MarkersDue = l.head.Clock + markerInterval
	}
	if l.markersDue(l.head.Clock) {
		for _, name := range slices.Sorted(maps.Keys(l.paths.markers)) {
			l.checkMarker(name)
		}
		l.head.MarkersDue = 0
	}
}

func (l *Ledger) markersDue(clock int64) bool {
	return l.head.MarkersDue != 0 && l.head.MarkersDue <= clock
}

// checkMarker releases the marker that is held at a path, or notes what it waits for.
func (l *Ledger) checkMarker(name string) {
	g := l.paths.active[name].Newest((*state.Generation).Held)
	if l.namedComplete(g) {
		l.edit(name, func(*state.Path) { releaseMarker(g) })
		return
	}
	if g.HoldReason != "" {
		return
	}
	if why := l.whyIncomplete(g); why != "" {
		l.edit(name, func(*state.Path) { g.HoldReason = why })
		return
	}
	unread := l.firstUnread(g)
	if l.v4() && !proto.Equal(unread, g.Unread) {
		l.edit(name, func(*state.Path) { g.Unread = unread })
	}
	if unread != nil || l.followsRefused(g) {
		return
	}
	if awaited := l.firstUnpublished(g); awaited == "" || awaited != g.Awaited {
		l.edit(name, func(*state.Path) {
			if g.Awaited = awaited; awaited == "" {
				releaseMarker(g)
			}
		})
	}
}

func releaseMarker(g *state.Generation) {
	g.File, g.Awaited, g.HoldReason, g.Unread = copyFile(g.File), "", "", nil // the copy has no Marker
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
	for end := range len(r.name) {
		if end > 0 && r.name[end-1] != '/' {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(l.paths.markersIn[r.name[:end]])) {
			if g := l.paths.active[name].Newest((*state.Generation).Held); g.HoldReason == "" && holdsBack(l.paths.read(r), g) {
				l.edit(name, func(*state.Path) { g.HoldReason = reason.MarkerAfterForgotten(r.name) })
			}
		}
	}
}

// firstUnread returns the first of the marker's offsets that has not been reached, or nil.
// Offsets of another topic, as from before a mirror, mean nothing here.
func (l *Ledger) firstUnread(marker *state.Generation) *wire.Offset {
	m := marker.File.End.Marker
	if !slices.Contains(l.head.Pipeline.GetTopics(), m.Topic) {
		return nil
	}
	for n, offset := range m.Offsets {
		if o := (&wire.Offset{Topic: m.Topic, Partition: int32(n), Offset: offset}); !l.reached(o) {
			return o
		}
	}
	return nil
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
	followed := withShelf(p).Newest(func(g *state.Generation) bool {
		sameSender := g.File.Sender() == marker.File.Sender() || g.File.ChunkSize == 0 // a dead letter names no sender
		return sameSender && !g.Ending.GetCancelled() && g.File.Key.Created.AsTime().Before(marker.File.Key.Created.AsTime())
	})
	if followed == nil || followed.Kept != "" {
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
	if unread := l.firstUnread(marker); unread != nil {
		return reason.MarkerUnread(marker.File.End.Marker, unread.Partition), false
	}
	if l.followsRefused(marker) {
		return reason.MarkerAfterRefused, true
	}
	p := l.paths.peek(marker.Awaited)
	if p == nil {
		return reason.MarkerUnchecked, false
	}
	if g := p.Generations[0]; g.State == state.Failed && !p.HasLive() {
		return reason.MarkerAfterFailure(p.Name, g.Ending.Reason), true
	}
	return reason.MarkerAfter(p.Name), false
}
