package source

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chunkline/source/internal/tree"
)

// maxListings bounds how often Send finds new or changed files in a marker's directory before it gives up.
const maxListings = 3

// markers keeps Send's markers until the rest of their directories is published. Several names may share a
// directory at the destination, so directories are those of paths, less the prefix. It is for one goroutine.
type markers struct {
	cfg   *Config
	names []string    // as given to Send
	state fs.FileInfo // the state directory

	seen map[string]seenFile // by path
	dirs map[string]*directory
	due  map[string]struct{} // directories that have markers, and perhaps nothing left to wait for
}

// seenFile is the version of a file that Send has taken up.
type seenFile struct {
	local   string
	version tree.Version
}

// directory is the state of the files in a directory and below, except its own markers.
type directory struct {
	open     int       // files that have not ended, held markers included
	newest   time.Time // of their generations
	failure  error     // the first, which names its file
	listings int

	markers []tree.File // its own, while they are held
}

func (c *Config) newMarkers(names []string, state fs.FileInfo) *markers {
	return &markers{cfg: c, names: names, state: state, seen: map[string]seenFile{}, dirs: map[string]*directory{}, due: map[string]struct{}{}}
}

// isMarker matches a file that the user named by its base name.
func (c *Config) isMarker(f tree.File) bool {
	name := f.Name
	if f.Root == "" {
		name = filepath.Base(name)
	}
	return c.treeAt(f.Root).IsMarker(name)
}

// dirOf returns a file's directory below the name that it was found under, which is "." at the top.
func dirOf(f tree.File) string {
	if f.Root == "" {
		return "."
	}
	return path.Dir(f.Name)
}

// above yields the directories whose markers follow f, the innermost first. The markers of one directory do not
// follow each other.
func (m *markers) above(f tree.File) iter.Seq2[string, *directory] {
	return func(yield func(string, *directory) bool) {
		for name, follows := dirOf(f), !m.cfg.isMarker(f); len(m.cfg.Last) > 0; name, follows = path.Dir(name), true {
			if follows && !yield(name, m.dir(name)) || name == "." {
				return
			}
		}
	}
}

func (m *markers) dir(name string) *directory {
	if m.dirs[name] == nil {
		m.dirs[name] = &directory{}
	}
	return m.dirs[name]
}

func (m *markers) see(f tree.File) {
	if len(m.cfg.Last) > 0 {
		m.seen[f.Path] = seenFile{f.Local(), f.Version}
	}
}

// begin notes a file that the markers above it must wait for, until end is called for it.
func (m *markers) begin(f tree.File) {
	m.see(f)
	for _, d := range m.above(f) {
		d.open++
	}
}

// end notes that a file's generation is published, or with a failure, that it will not be.
func (m *markers) end(f tree.File, created time.Time, failure error) {
	if failure == nil {
		m.see(f)
	}
	for name, d := range m.above(f) {
		if created.After(d.newest) {
			d.newest = created
		}
		if failure != nil && d.failure == nil {
			d.failure = fmt.Errorf("%s was not published: %w", f.Local(), failure)
		}
		if d.open--; d.open == 0 && len(d.markers) > 0 {
			m.due[name] = struct{}{}
		}
	}
}

// holdBack keeps a batch's markers, and returns its other files.
func (m *markers) holdBack(batch tree.Batch) (others tree.Batch) {
	for _, f := range batch.Files {
		if !m.cfg.isMarker(f) {
			others.Add(f)
			continue
		}
		m.begin(f)
		d := m.dir(dirOf(f))
		d.markers, m.due[dirOf(f)] = append(d.markers, f), struct{}{}
		if d.open > 0 {
			m.cfg.Log.Info("the marker waits until the rest of its directory is published", "marker", f.Local())
		}
	}
	return others
}

// release is what to do about a directory whose known files have all ended.
type release struct {
	late    []tree.File // new or changed, and to be sent before the markers
	markers []tree.File // no longer held; the caller ends each
	refusal error       // why those must not be sent
}

// next lists a directory afresh whose markers may be free. It reports whether there was one. It must not be called
// before all files have been found.
func (m *markers) next() (r release, found bool) {
	for name := range m.due {
		delete(m.due, name)
		d := m.dirs[name]
		if d.open > 0 || len(d.markers) == 0 {
			continue
		}
		if r.refusal = d.failure; r.refusal == nil {
			r.late, r.refusal = m.list(name)
		}
		if d.listings++; len(r.late) > 0 && d.listings > maxListings {
			r.late, r.refusal = nil, fmt.Errorf("its directory is still being written, last at %s", r.late[0].Local())
		}
		if len(r.late) > 0 {
			m.due[name] = struct{}{}
			m.cfg.Log.Info("files have changed in the marker's directory, and are sent first",
				"marker", d.markers[0].Local(), "files", len(r.late), "first", r.late[0].Local())
			return r, true
		}
		for _, f := range d.markers {
			f = f.Latest()
			f.Marker, f.Follows = true, d.newest
			r.markers = append(r.markers, f)
		}
		d.markers = nil
		return r, true
	}
	return release{}, false
}

// list returns the files that a directory's markers follow and that are not as Send has seen them, or else why
// the markers cannot be sent.
func (m *markers) list(dir string) (late []tree.File, refusal error) {
	for _, name := range m.names {
		for f, err := range m.cfg.expand(name, dir, m.state) {
			switch seen, known := m.seen[f.Path]; {
			case m.cfg.SkipLinks && errors.Is(err, tree.ErrSymlink), m.cfg.isMarker(f) && dirOf(f) == dir:
			case f.Root == "" && tree.IsNotExist(err): // it has been removed since its receipt
			case err != nil:
				return nil, fmt.Errorf("%s cannot be sent: %w", f.Local(), err)
			case known && seen.local != f.Local():
				return nil, fmt.Errorf("%s has the same path as %s", f.Local(), seen.local)
			case seen.version != f.Version:
				m.see(f) // in case that another name leads to it too
				late = append(late, f)
			case f.HasWriter():
				return nil, fmt.Errorf("%s is still open for writing", f.Local())
			}
		}
	}
	return late, nil
}

// held yields the markers that are still held, each with the failure that holds it, if there is one.
func (m *markers) held() iter.Seq2[tree.File, error] {
	return func(yield func(tree.File, error) bool) {
		for _, name := range slices.Sorted(maps.Keys(m.dirs)) {
			for _, f := range m.dirs[name].markers {
				if !yield(f, m.dirs[name].failure) {
					return
				}
			}
		}
	}
}

// markersLast yields the markers after all other files, the inner ones first, for a dry run.
func (c *Config) markersLast(files iter.Seq2[tree.File, error]) iter.Seq2[tree.File, error] {
	return func(yield func(tree.File, error) bool) {
		var last []tree.File
		for f, err := range files {
			if err == nil && c.isMarker(f) {
				last = append(last, f)
			} else if !yield(f, err) {
				return
			}
		}
		slices.SortStableFunc(last, func(a, b tree.File) int { return strings.Count(b.Path, "/") - strings.Count(a.Path, "/") })
		for _, f := range last {
			if !yield(f, nil) {
				return
			}
		}
	}
}
