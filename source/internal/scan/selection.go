package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"chunkline/source/internal/model"
)

// Selection is the files and directories that one run sends. It is for one goroutine.
type Selection struct {
	Tree      Tree // whose Root is each named directory in turn
	Names     []string
	SkipLinks bool

	// Dates are those that the journal has, by Date.File. That is a file's absolute name, since runs in any
	// directory share a journal, unless Watched says that the journal is a watcher's.
	Dates   map[string]model.Date
	Watched bool
	// Entry returns a path's journal entry. If it is nil, no content is read, and the dates are not final.
	Entry func(ctx context.Context, path string) (model.Entry, error)

	// Links counts the symbolic links that Scan has skipped.
	Links     int
	FirstLink string

	taken map[string]owner // by path; within one name, paths cannot clash
}

// owner is the file that has a path.
type owner struct{ root, local string }

// Scan yields every file until ctx ends. Names that cannot be found come first, so that a mistake shows before
// anything is sent. Then come the files that go first, which takes a walk of its own.
func (s *Selection) Scan(ctx context.Context) iter.Seq[model.Observation] {
	var missing, found []string
	for _, name := range s.Names {
		if _, err := os.Stat(name); err != nil {
			missing = append(missing, name)
		} else {
			found = append(found, name)
		}
	}
	walk := func(names []string, take func(model.File) bool) iter.Seq[model.Observation] {
		return s.walk(ctx, names, ".", false, take)
	}
	walks := []iter.Seq[model.Observation]{walk(missing, anyFile), walk(found, func(f model.File) bool { return !s.Tree.IsFirst(f) })}
	if len(s.Tree.First) > 0 {
		walks = slices.Insert(walks, 1, walk(found, s.Tree.IsFirst))
	}
	return func(yield func(model.Observation) bool) {
		for _, walk := range walks {
			for o := range walk {
				if !yield(o) {
					return
				}
			}
		}
	}
}

func anyFile(model.File) bool { return true }

// Size returns the bytes that Scan would find now.
func (s *Selection) Size(ctx context.Context) (total int64) {
	for o := range (&Selection{Tree: s.Tree, Names: s.Names, Dates: s.Dates}).Scan(ctx) {
		if o.Err == nil {
			total += o.File.Version.Size
		}
	}
	return total
}

// List observes the files in a directory of each name and below, with their writers.
func (s *Selection) List(ctx context.Context, dir string) (found []model.Observation) {
	for o := range s.walk(ctx, s.Names, dir, true, anyFile) {
		found = append(found, withWriters(o))
	}
	return found
}

// Inspect observes a file again. One that has gone keeps its version, so that sending it reports why it cannot be read.
func (s *Selection) Inspect(f model.File, stat, writers bool) model.Observation {
	if stat {
		f = Latest(f)
	}
	if writers {
		return withWriters(model.Observation{File: f})
	}
	return model.Observation{File: f}
}

func (s *Selection) walk(ctx context.Context, names []string, dir string, again bool, take func(model.File) bool) iter.Seq[model.Observation] {
	if s.taken == nil {
		s.taken = map[string]owner{}
	}
	return func(yield func(model.Observation) bool) {
		for _, name := range names {
			for f, err := range s.expand(name, dir) {
				if ctx.Err() == nil && !take(f) {
					continue
				}
				if err == nil {
					f, err = s.date(ctx, f)
				}
				if s.SkipLinks && errors.Is(err, ErrSymlink) {
					if !again {
						s.Links, s.FirstLink = s.Links+1, cmp.Or(s.FirstLink, f.Local())
					}
					continue
				}
				if err == nil && len(s.Names) > 1 {
					switch other, clash := s.taken[f.Path]; {
					case !clash:
						s.taken[f.Path] = owner{f.Root, f.Local()}
					case other.local != f.Local():
						err = fmt.Errorf("its path %q is already that of %s", f.Path, other.local)
					case !again || other.root != f.Root: // two names lead to this file
						continue
					}
				}
				// A file that the user named is a marker by its base name.
				isMarker := f.Root == "" && s.Tree.IsMarker(filepath.Base(f.Name)) || f.Root != "" && s.Tree.IsMarker(f.Name)
				if ctx.Err() != nil || !yield(model.Observation{File: f, Err: err, IsMarker: isMarker}) {
					return
				}
			}
		}
	}
}

// expand yields the files that name stands for in the directory dir and below, which is "." for all of them. It
// follows name if it is a link, since the user chose it.
func (s *Selection) expand(name, dir string) iter.Seq2[model.File, error] {
	return func(yield func(model.File, error) bool) {
		info, err := os.Stat(name)
		switch files := s.Tree; {
		case dir != "." && (err != nil || !info.IsDir()):
		case err != nil:
			yield(model.File{Name: name}, Cause(err))
		case info.IsDir():
			files.Root = name
			files.Walk(dir, nil)(yield)
		default:
			yield(Named(name, files.Prefix, info))
		}
	}
}

// date returns f under its date, if the prefix has one.
func (s *Selection) date(ctx context.Context, f model.File) (_ model.File, err error) {
	prefix, key := s.Tree.Prefix, f.Name
	if !HasDate(prefix) {
		return f, nil
	}
	if !s.Watched {
		if key, err = filepath.Abs(f.Local()); err != nil {
			return f, err
		}
	}
	if f = Dated(f, prefix, key, s.Dates[key]); s.Entry == nil {
		return f, nil
	}
	return CheckDate(ctx, f, prefix, s.Entry)
}

// withWriters asks the system whether a file is open for writing. If that cannot tell, o keeps what it has.
func withWriters(o model.Observation) model.Observation {
	if o.Err != nil || o.Absent {
		return o
	}
	switch open, err := checkWriter(o.File.Readable()); {
	case err != nil:
		o.Invisible = err
	case open:
		o.Writers = model.WritersOpen
	default:
		o.Writers = model.WritersNone
	}
	return o
}
