package scan

import (
	"io/fs"
	"iter"
	"os"
	"strings"

	"chunkline/source/internal/model"
)

// level is what has the name of a directory above a file.
type level struct {
	name string
	info fs.FileInfo
	open *os.Root // nil if it is no directory, or cannot be opened
}

// levelsAbove yields what is at the name of each directory above a file, the outermost first, for as far as it gets.
// It opens each from the last, since resolving every name from the root would take the square of the depth.
func levelsAbove(root, name string) iter.Seq[level] {
	return func(yield func(level) bool) {
		if !strings.Contains(name, "/") {
			return
		}
		parent, _ := os.OpenRoot(root)
		for start := 0; parent != nil; {
			base, _, more := strings.Cut(name[start:], "/")
			l, err := level{name: name[:start+len(base)]}, fs.ErrNotExist
			if start += len(base) + 1; more {
				l.info, err = parent.Lstat(base)
			}
			if err == nil && l.info.IsDir() {
				l.open, _ = parent.OpenRoot(base + "/.") // which does not wait if a FIFO has just taken the name
			}
			parent.Close()
			if parent = l.open; err == nil && !yield(l) && parent != nil {
				parent.Close()
				return
			}
		}
	}
}

// DirModes returns the permissions of the directories in Name, the outermost first. A file that was named directly
// has none. A directory that cannot be examined counts as private.
func DirModes(f model.File) (modes []fs.FileMode) {
	if f.Root == "" {
		return nil
	}
	for l := range levelsAbove(f.Root, f.Name) {
		if l.info.IsDir() {
			modes = append(modes, l.info.Mode().Perm())
		}
	}
	for missing := strings.Count(f.Name, "/") - len(modes); missing > 0; missing-- {
		modes = append(modes, 0o700)
	}
	return modes
}

// BatchModes is DirModes for the files of one batch, which looks at each directory once.
type BatchModes map[[2]string][]fs.FileMode

// Of returns a slice that other files share.
func (m BatchModes) Of(f model.File) []fs.FileMode {
	dir := [2]string{f.Root, model.Parent(f.Name)}
	modes, known := m[dir]
	if !known {
		modes = DirModes(f)
		m[dir] = modes
	}
	return modes
}
