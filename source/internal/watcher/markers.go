package watcher

import (
	"context"
	"path"
	"time"

	"chunkline/source/internal/tree"
)

// A marker that is due goes only if a fresh listing of its directory finds every other file published. Otherwise
// it waits for the files that were not, and the directory is then listed again. All this rests on the listing and
// the journal alone, so a restart changes nothing.
const (
	checkMarkersEvery = 250 * time.Millisecond
	// longHold is how long one file may hold a marker back in the ordinary way before that is logged.
	longHold = 10 * time.Second
)

// markerHold is what a marker waits for.
type markerHold struct {
	names []string // of the files that held it back at the last listing, and may still do so

	blocker, reason string    // the one that does so now
	since           time.Time // when that became the blocker
	logged, warned  bool      // of that one
}

// obstacle is why a file holds a marker back. The zero value says that it does not.
type obstacle struct {
	reason string
	stuck  bool // waiting will probably not help
}

// offer hands out a file that is due, unless it is a marker that must wait.
func (w *Watcher) offer(ctx context.Context, t *tracked, f tree.File) error {
	if !w.cfg.Tree.IsMarker(t.name) {
		w.handOut(t, f)
		return nil
	}
	names, err := w.unpublished(ctx, t.name)
	if err != nil {
		return err
	}
	if len(names) > 0 {
		if t.marker == nil {
			t.marker = &markerHold{}
		}
		w.dequeue(t)
		t.marker.names, t.waiting = names, w.markers.PushBack(t)
		return nil
	}
	// The journal also has the files that were moved or deleted after their receipts.
	prefix, _ := path.Split(f.Path)
	f.Marker, t.marker = true, nil
	f.Follows, err = w.cfg.Journal.Newest(ctx, prefix, func(sent string) bool {
		other, ok := w.cfg.Tree.FileAt(sent)
		return ok && w.follows(t.name, other.Name)
	})
	w.handOut(t, f)
	return err
}

// follows reports whether a marker waits for a name in its directory or below. The markers of one directory do
// not wait for each other.
func (w *Watcher) follows(marker, name string) bool {
	return path.Dir(name) != path.Dir(marker) || !w.cfg.Tree.IsMarker(name)
}

// unpublished lists a marker's directory, and returns the names that hold the marker back, the stuck ones first.
func (w *Watcher) unpublished(ctx context.Context, marker string) ([]string, error) {
	var stuck, others []string
	for f, problem := range w.cfg.Tree.Walk(path.Dir(marker), w.notifier.add) {
		if !w.follows(marker, f.Name) {
			continue
		}
		if err := w.observe(ctx, f, problem); err != nil {
			return nil, err
		}
		switch o, err := w.obstacleOf(ctx, w.files[f.Name]); {
		case err != nil:
			return nil, err
		case o.stuck:
			stuck = append(stuck, f.Name)
		case o.reason != "":
			others = append(others, f.Name)
		}
	}
	return append(stuck, others...), nil
}

// obstacleOf says why a file, as last seen, holds a marker back. t is nil for one that is gone.
func (w *Watcher) obstacleOf(ctx context.Context, t *tracked) (obstacle, error) {
	switch {
	case t == nil:
		return obstacle{}, nil
	case t.busy:
		return obstacle{reason: "is being sent or verified"}, nil
	case t.marker != nil && t.waiting != nil:
		return obstacle{reason: "is a marker that is held back too"}, nil
	case t.waiting != nil && t.unsent != nil && t.unsent.open:
		return obstacle{"is still open for writing", true}, nil
	case t.waiting != nil && t.unsent != nil && t.unsent.restless:
		return obstacle{reason: "is still being written"}, nil
	case t.waiting != nil:
		return obstacle{reason: "is waiting to be sent"}, nil
	case t.failed, t.version == tree.Version{}:
		return obstacle{"cannot be sent: " + t.problem, true}, nil
	}
	f := w.current(t)
	e, err := w.cfg.Journal.Get(ctx, f.Path)
	switch done := e.IsSent(f.Version, time.Now()) && w.cfg.Receipts.Groups.Done(e.Answers()); {
	case err != nil:
		return obstacle{}, err
	case !done && (t.refused || e.Superseded):
		return obstacle{"was not published", true}, nil
	case !done:
		return obstacle{reason: "has no receipt yet"}, nil
	case !w.atRest(t, &e):
		return obstacle{reason: "is still being written"}, nil
	case e.Writer || w.isOpen(f):
		return obstacle{"is still open for writing", true}, nil
	}
	return obstacle{}, nil
}

// releaseMarkers puts the markers back into the queue whose known obstacles are gone.
func (w *Watcher) releaseMarkers(ctx context.Context) error {
	if time.Since(w.markersChecked) < checkMarkersEvery {
		return nil
	}
	var markers []*tracked // collected first, since a stat may change the list
	for e := w.markers.Front(); e != nil; e = e.Next() {
		t, _ := e.Value.(*tracked)
		markers = append(markers, t)
	}
	for _, t := range markers {
		switch held, err := w.stillHeld(ctx, t); {
		case err != nil:
			return err
		case held, t.waiting == nil:
		case time.Since(t.since) < w.cfg.MinAge: // it was due by MaxWait, and must not block the queue's head
			w.dequeue(t)
			t.waiting = w.queue.PushBack(t)
		default:
			w.dequeue(t)
			t.waiting = w.queue.PushFront(t)
		}
	}
	w.markersChecked = time.Now()
	return nil
}

// stillHeld drops the names that no longer hold a marker back, up to the first that does.
func (w *Watcher) stillHeld(ctx context.Context, marker *tracked) (bool, error) {
	for h := marker.marker; len(h.names) > 0; h.names = h.names[1:] {
		name := h.names[0]
		if t := w.files[name]; t != nil && !t.busy {
			if err := w.statPath(ctx, name); err != nil {
				return false, err
			}
		}
		switch o, err := w.obstacleOf(ctx, w.files[name]); {
		case err != nil:
			return false, err
		case o.reason != "":
			w.logHold(marker, name, o)
			return true, nil
		}
	}
	return false, nil
}

// logHold names the first file that holds a marker back, and each later one that is stuck or takes long.
func (w *Watcher) logHold(marker *tracked, name string, o obstacle) {
	h, first := marker.marker, marker.marker.blocker == ""
	if h.reason = o.reason; h.blocker != name {
		h.blocker, h.since, h.logged, h.warned = name, time.Now(), false, false
	}
	log := w.cfg.Log.Info
	switch {
	case o.stuck && !h.warned:
		log, h.warned = w.cfg.Log.Warn, true
	case h.logged, !first && time.Since(h.since) < longHold:
		return
	}
	h.logged = true
	log("the marker is held back", "marker", w.cfg.Tree.File(marker.name).Local(), "file", w.cfg.Tree.File(name).Local(), "reason", "the file "+o.reason)
}
