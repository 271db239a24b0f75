package simulation

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	pathpkg "path"
	"slices"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// This is what the bucket and the directory do for a mirror.

func (d bucket) Clock(ctx context.Context) (now time.Time, _ error) {
	var told time.Time
	if err := d.askStore(ctx, func() error { told = d.time(); return nil }); err != nil {
		return now, err
	}
	return told, nil
}

// Walk takes two requests, so that the tree can change while it is listed.
func (d bucket) Walk(ctx context.Context, folder string, visit func(storage.Entry) error) error {
	const middle = mirrorPrefix + "/d/x"
	skipped := "\x00"
	for _, firstHalf := range []bool{true, false} {
		var page []storage.Entry
		if err := d.askStore(ctx, func() error { page = d.mirror.listing(); return nil }); err != nil {
			return err
		}
		for _, e := range page {
			if e.Path <= middle != firstHalf || !strings.HasPrefix(e.Path+"/", folder+"/") || strings.HasPrefix(e.Path, skipped) {
				continue
			}
			if d.mirror.flaw == hidesDeleted && e.Mode.IsRegular() && d.mirror.sender.Files[strings.TrimPrefix(e.Path, folder+"/")] == nil {
				continue
			}
			if err := visit(e); errors.Is(err, fs.SkipDir) {
				skipped = e.Path + "/"
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// listing returns all that the destination has outside chunkline's own folder, in order.
func (r *replica) listing() (entries []storage.Entry) {
	all := maps.Clone(r.entries)
	for name, f := range r.store.kept {
		if f.place == storage.Beside {
			all[name] = storage.Entry{Path: name, Size: f.object.Size}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		entries = append(entries, all[name])
	}
	return entries
}

func (r *replica) hasAnyIn(dir string) bool {
	return r.directory && slices.ContainsFunc(r.listing(), func(e storage.Entry) bool { return strings.HasPrefix(e.Path, dir+"/") })
}

// put notes something at its path, and makes the directories above it.
func (r *replica) put(e storage.Entry) {
	if chunk.IsManifest(e.Path) {
		return
	}
	if e.Changed = r.time(); !r.directory {
		e.Mode, e.ModTime = 0, time.Time{}
	}
	r.entries[e.Path] = e
	r.touchParent(e.Path)
}

func (r *replica) touchParent(name string) {
	dir := pathpkg.Dir(name)
	switch parent, there := r.entries[dir]; {
	case !r.directory || dir == "." || chunk.IsManifest(name):
	case there:
		parent.ModTime, parent.Changed = r.time(), r.time()
		r.entries[dir] = parent
	default:
		r.put(storage.Entry{Path: dir, Mode: fs.ModeDir | 0o700, ModTime: r.time()})
	}
}

// drop takes away whatever is at a path.
func (r *replica) drop(name string) {
	if p := r.pathNamed(name); p != nil {
		p.object, p.own = nil, nil
	}
	delete(r.entries, name)
	r.touchParent(name)
}

func (r *replica) pathNamed(name string) *path {
	if i := slices.IndexFunc(r.paths, func(p *path) bool { return p.name == name }); i >= 0 {
		return r.paths[i]
	}
	return nil
}

// inTheWay says why a directory can have no file at a name. r may be nil.
func (r *replica) inTheWay(name string) error {
	if r == nil || !r.directory {
		return nil
	}
	blocked := r.entries[name].Mode.IsDir()
	if err := r.aboveInTheWay(name); err != nil || !blocked {
		return err
	}
	r.saw(directoryInTheWay)
	return failure(storage.Refused, "a directory is in the way")
}

func (r *replica) aboveInTheWay(name string) error {
	for dir := pathpkg.Dir(name); dir != "."; dir = pathpkg.Dir(dir) {
		if e, there := r.entries[dir]; there && !e.Mode.IsDir() {
			r.saw(fileInTheWay)
			return failure(storage.Refused, "a file or a link is in the way")
		}
	}
	return nil
}

// fencedRemoval is a storage.Removal of either kind of store.
type fencedRemoval struct {
	commit func(context.Context) error
	close  func()
}

func (r fencedRemoval) Commit(ctx context.Context) error { return r.commit(ctx) }
func (r fencedRemoval) Close()                           { r.close() }

// PrepareRemoval is a stat and then a DELETE that expires, and that has no condition.
func (d bucket) PrepareRemoval(_ context.Context, _ storage.Lease, name string, found *storage.Object, within time.Duration) (storage.Removal, error) {
	expiry := d.now + within
	return fencedRemoval{close: func() {}, commit: func(ctx context.Context) error {
		switch now, err := d.Stat(ctx, name); {
		case err != nil:
			return failure(storage.Unavailable, err.Error())
		case now == nil:
			return nil
		case !found.Same(now):
			return storage.ErrNotFound
		}
		return d.askLate(ctx, func() error {
			if d.now > expiry && d.mirror.flaw != fencesNoRemoval {
				d.saw(staleDeleteExpired)
				return failure(storage.Unavailable, "the signature ran out")
			}
			d.mirror.remove(d.path(name), found)
			return nil
		})
	}}, nil
}

// askLate is askStore for the request that follows the last look at a path. The process may freeze just before it, or
// the request may be held up until the faults have long stopped.
func (p *process) askLate(ctx context.Context, serve func() error) error {
	switch {
	case !p.stormy || p.mirror.flaw != fencesNoRemoval && p.chance(0.7): // that flaw shows only in late requests
	case p.chance(0.5):
		p.after(p.between(lease, p.storm+lease), func() { _ = serve() }) // nobody waits for its answer
		return errTimeout
	default:
		d := p.between(lease, 6*lease)
		p.freeze(d)
		_ = p.Sleep(p.ctx, d) // a dead process makes no further request
	}
	return p.askStore(ctx, serve)
}

// gate is a directory's draft through which its holder removes and links.
type gate struct{ *draft }

func (d directory) openGate(ctx context.Context, lease storage.Lease, name string) (gate, error) {
	g := gate{&draft{directory: d, name: storage.DraftName{Key: name, Lease: lease}}}
	return g, d.askStore(ctx, func() error {
		if !g.isOpen() {
			d.store.drafts = append(d.store.drafts, g.name)
		}
		return nil
	})
}

func (g gate) isOpen() bool { return slices.Contains(g.store.drafts, g.name) }

// PrepareRemoval is a look at the path and then a rename into the gate.
func (d directory) PrepareRemoval(ctx context.Context, lease storage.Lease, name string, found *storage.Object, _ time.Duration) (storage.Removal, error) {
	g, err := d.openGate(ctx, lease, name)
	return fencedRemoval{close: g.Close, commit: func(context.Context) error {
		switch now, err := d.Stat(d.ctx, name); {
		case err != nil:
			return failure(storage.Unavailable, err.Error())
		case now == nil:
			return nil
		case !found.Same(now):
			return storage.ErrNotFound
		}
		return d.askLate(d.ctx, func() error {
			if !g.isOpen() && d.mirror.flaw != fencesNoRemoval {
				d.saw(staleRemovalRefused)
				return failure(storage.Unavailable, "no such file")
			}
			d.mirror.remove(d.path(name), found)
			return nil
		})
	}}, err
}

// shaper is a directory with the directories and links of a mirror. A link is also its path's own file.
type shaper struct{ directory }

func (d shaper) Stat(ctx context.Context, name string) (*storage.Object, error) {
	var object *storage.Object
	if err := d.askStore(ctx, func() error {
		object = d.objectAt(name)
		return d.mirror.inTheWay(name)
	}); err != nil {
		return nil, err
	}
	return object, nil
}

func (d shaper) Shape(ctx context.Context, lease storage.Lease, manifest string) (storage.Shape, error) {
	g, err := d.openGate(ctx, lease, manifest)
	return shape{g}, err
}

type shape struct{ gate }

func (shape) Sync() error { return nil }

func (s shape) change(step func(*replica) error) error {
	return s.askStore(s.ctx, func() error {
		if !s.isOpen() {
			s.saw(staleShapeRefused)
			return failure(storage.Unavailable, "no such file")
		}
		return step(s.mirror)
	})
}

func (s shape) Owns(name string) (bool, error) { return s.mirror.claims[name], nil }

func (s shape) Claim(name string) error {
	return s.change(func(r *replica) error { r.claims[name] = true; return nil })
}

func (s shape) Make(e storage.Entry) error {
	return s.change(func(r *replica) error {
		was, there := r.entries[e.Path]
		if err := r.aboveInTheWay(e.Path); err != nil {
			return err
		} else if there && was.Mode.IsDir() != e.Mode.IsDir() {
			return failure(storage.Refused, "something of another kind is in the way")
		}
		if r.claims[e.Path] = true; there && was.Mode.Type() == e.Mode.Type() && was.Target == e.Target {
			return nil
		}
		r.logf("%s makes %s %s", s.process.name, e.Path, e.Target)
		r.checkDisplaced(e.Path)
		r.drop(e.Path)
		e.ModTime = r.time()
		if r.put(e); e.Target != "" {
			p := r.path(e.Path)
			p.own = &file{path: p, link: true, values: [][]byte{[]byte("link to " + e.Target)}, object: &storage.Object{ETag: "link to " + e.Target}}
		}
		return nil
	})
}

func (s shape) Remove(name string) (bool, error) {
	var removed bool
	if err := s.change(func(r *replica) error {
		if r.hasAnyIn(name) {
			return nil
		}
		if _, there := r.entries[name]; there {
			r.logf("%s removes the directory or link %s", s.process.name, name)
			r.checkDisplaced(name)
			r.drop(name)
		}
		removed = true
		delete(r.claims, name)
		return nil
	}); err != nil {
		return false, err
	}
	return removed, nil
}

func (s shape) Adjust(e storage.Entry, _ bool) error {
	return s.change(func(r *replica) error {
		if was, there := r.entries[e.Path]; there && was.Mode.Type() == e.Mode.Type() && (was.Mode != e.Mode || !was.ModTime.Equal(e.ModTime)) {
			was.Mode, was.ModTime, was.Changed = e.Mode, e.ModTime, r.time()
			r.entries[e.Path] = was
		}
		return nil
	})
}
