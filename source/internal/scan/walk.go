package scan

import (
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"

	"chunkline/source/chunk"
	"chunkline/source/filter"
	"chunkline/source/internal/model"
)

// Tree is a directory whose files are sent under their relative names.
type Tree struct {
	Root   string
	Prefix string // its date placeholders stay in a file's Path until Dated replaces them
	Filter filter.Filter
	First  filter.Globs           // the files that go ahead of the others
	Last   filter.Globs           // markers, which neither Skip nor Filter.Include leaves out
	Skip   func(base string) bool // names of files and directories to leave out; may be nil
	State  fs.FileInfo            // the sender's state directory, which is left out; may be nil
	// Moved names where published files go, which is left out too; it may be empty.
	// It is looked up each time, since the directory may be removed and made again.
	Moved string
	Loops *LoopGuard // may be nil
	// ManifestRoot is set for a mirror. It is the Root of the file that is named model.ManifestName.
	ManifestRoot string
}

// Walk yields the files at and below name, which is "." for the whole tree. It
// yields an error with each thing that cannot be sent, follows no link, and
// passes over what has vanished. If enter is not nil, it is called with each
// directory's name before that is listed.
func (t Tree) Walk(name string, enter func(dir string)) iter.Seq2[model.File, error] {
	return func(yield func(model.File, error) bool) {
		if t.reaches(name) {
			t.walk(name, enter, yield)
		}
	}
}

// reaches reports whether a walk from the root could come to name. The
// directories above it may have been replaced since it was last seen.
func (t Tree) reaches(name string) bool {
	for l := range levelsAbove(t.Root, name) {
		if !l.info.IsDir() || t.isSendersDir(l.name, l.info) {
			return false
		}
		if l.open != nil && t.Loops != nil {
			if _, err := l.open.Lstat(chunk.Reserved); err == nil && t.isOwnDir(l.name, l.info) {
				return false
			}
		}
	}
	return true
}

// isOwnDir reports whether a directory is the sender's own or a pipeline's.
func (t Tree) isOwnDir(name string, dir fs.FileInfo) bool {
	return t.isSendersDir(name, dir) || t.Loops.leavesOut(t.File(name).Local())
}

// isSendersDir is isOwnDir without the look at a destination's marks.
func (t Tree) isSendersDir(name string, dir fs.FileInfo) bool {
	if path.Base(name) == chunk.Reserved {
		return true
	}
	if t.Moved != "" {
		if moved, err := os.Stat(t.Moved); err == nil && os.SameFile(dir, moved) {
			return true
		}
	}
	return os.SameFile(dir, t.State)
}

// IsMarker reports whether a file of that name is a marker.
func (t Tree) IsMarker(name string) bool {
	// As an Exclude, a glob is matched against the name alone, and not against the directories above it.
	return len(t.Last) > 0 && name != "." && !filter.Filter{Exclude: t.Last}.Matches(name, false) && !IsReserved(path.Base(name))
}

// IsFirst reports whether a file goes ahead of the others. One that the user has named does so by its base name.
func (t Tree) IsFirst(f model.File) bool {
	if f.Root == "" {
		f.Name = filepath.Base(f.Name)
	}
	return len(t.First) > 0 && f.Name != model.ManifestName && filter.Filter{Include: t.First}.Admits(f.Name)
}

// Takes reports whether the filters admit a name in a directory that they admit.
func (t Tree) Takes(name string, isDir bool) bool {
	chosen := t.Filter
	if !isDir && t.IsMarker(name) {
		chosen.Include = nil
	} else if t.skips(name) {
		return false
	}
	return name == "." || chosen.Matches(name, isDir)
}

func (t Tree) skips(name string) bool { return name != "." && t.Skip != nil && t.Skip(path.Base(name)) }

// File returns the file of that name, without a Version.
func (t Tree) File(name string) model.File {
	if t.ManifestRoot != "" && name == model.ManifestName {
		return model.File{Root: t.ManifestRoot, Name: name, Path: chunk.ManifestPath(t.Prefix)}
	}
	return model.File{Root: t.Root, Name: name, Path: path.Join(t.Prefix, name)}
}

func (t Tree) walk(name string, enter func(string), yield func(model.File, error) bool) bool {
	f, stat := t.File(name), os.Lstat
	if name == "." {
		stat = os.Stat
	}
	if t.skips(name) && !t.IsMarker(name) {
		return true
	}
	failed := func(err error) bool {
		return name != "." && model.IsNotExist(err) || yield(f, Cause(err))
	}
	info, err := stat(f.Local())
	if !t.Takes(name, err != nil || info.IsDir()) {
		return true
	}
	if err != nil {
		return failed(err)
	}
	if !info.IsDir() {
		f.Version = versionAt(f.Local(), info)
		return yield(f, check(f, info))
	}
	if name != "." && t.isOwnDir(name, info) {
		return true
	}
	if enter != nil {
		enter(name)
	}
	children, err := list(f.Local())
	if err != nil && !failed(err) {
		return false
	}
	for _, child := range children {
		if !t.walk(path.Join(name, child), enter, yield) {
			return false
		}
	}
	return true
}

func list(dir string) ([]string, error) {
	file, err := os.OpenFile(dir, openFlags, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	return names, err
}
