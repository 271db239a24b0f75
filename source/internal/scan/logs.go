package scan

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"chunkline/source/internal/model"
)

// CanFollowLogs says whether a file that has left its name can be reached, and traced, through its descriptor.
const CanFollowLogs = runtime.GOOS == "linux"

const (
	// maxHeld bounds the descriptors. The files that have changed last have them.
	maxHeld = 512
	// maxDeparted bounds those of one name. Files beyond either bound are left for a Search to find.
	maxDeparted = 64
)

// Logs holds a watcher's files open, so that one can be read to its end after it was renamed or unlinked. It is for
// one goroutine. The zero value holds nothing.
type Logs struct {
	names map[string]*followed // nil unless logs are followed
	held  int
	floor int64 // no file with an older change time would get a descriptor
}

// followed is the files that have had one name.
type followed struct {
	departed []heldFile // the oldest first
	current  heldFile   // zero if it is not held
	went     string     // the directory to which the last one was rotated
}

type heldFile struct {
	*os.File
	version model.Version // as last seen
	found   bool          // by a Search
}

func (h heldFile) via() string { return fmt.Sprintf("/proc/self/fd/%d", h.Fd()) }

// Follow turns the holding of files on.
func (l *Logs) Follow() { l.names = map[string]*followed{} }

// note takes what a stat has found at a name.
func (l *Logs) note(o model.Observation) {
	n, version := l.names[o.File.Name], o.File.Version
	if n != nil && n.current.File != nil {
		if !o.Absent && (version.Inode == n.current.version.Inode || version.Inode == 0) {
			n.current.version.Changed = max(n.current.version.Changed, version.Changed)
			return
		}
		n.departed, n.current = append(n.departed, n.current), heldFile{}
	}
	if l.names == nil || o.Absent || o.Err != nil || o.IsMarker || n != nil && len(n.departed) >= maxDeparted || !l.makeRoom(version.Changed) {
		return
	}
	r, err := Open(o.File)
	if err != nil {
		return // sending it reports why
	}
	info, err := r.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		r.Close()
		return
	}
	l.of(o.File.Name).current = heldFile{File: r.file, version: versionOf(info)}
	l.held++
}

func (l *Logs) of(name string) *followed {
	if l.names[name] == nil {
		l.names[name] = &followed{}
	}
	return l.names[name]
}

// makeRoom reports whether a file with this change time gets a descriptor, and if need be closes an older file's.
func (l *Logs) makeRoom(changed int64) bool {
	if l.held < maxHeld || changed <= l.floor {
		return l.held < maxHeld
	}
	var oldest string
	l.floor = changed
	for name, n := range l.names {
		if n.current.File != nil && n.current.version.Changed < l.floor {
			oldest, l.floor = name, n.current.version.Changed
		}
	}
	if oldest != "" {
		l.Drop(model.File{Name: oldest, Version: l.names[oldest].current.version})
	}
	return l.held < maxHeld
}

// Drop closes a file, whether or not it still has its name.
func (l *Logs) Drop(f model.File) {
	n := l.names[f.Name]
	if n == nil {
		return
	}
	closes := func(h heldFile) bool {
		is := h.File != nil && h.version.Inode == f.Version.Inode && (f.Via == "" || f.Via == h.via())
		if is {
			h.Close()
			l.held--
		}
		return is
	}
	if closes(n.current) {
		n.current = heldFile{}
	}
	if n.departed = slices.DeleteFunc(n.departed, closes); len(n.departed) == 0 && n.current.File == nil {
		delete(l.names, f.Name)
	}
}

// Close closes every file.
func (l *Logs) Close() {
	for _, n := range l.names {
		for _, h := range append(n.departed, n.current) {
			h.Close()
		}
	}
	*l = Logs{}
}

// below returns the followed names in a directory and below it.
func (l *Logs) below(dir string) (names []string) {
	for name := range l.names {
		if name != dir && within(name, dir) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// oldest returns the first file that has left the name of o and is still held, or else o.
func (d *Directory) oldest(o model.Observation) model.Observation {
	n := d.Logs.names[o.File.Name]
	if n == nil || len(n.departed) == 0 {
		return o
	}
	first, later := n.departed[0], n.departed[1:]
	left := model.Observation{File: d.File(o.File.Name), Departure: model.Departure{Queued: len(later) > 0}}
	left.File.Via, left.File.Version = first.via(), first.version
	if info, err := first.Stat(); err == nil {
		left.File.Version = versionOf(info)
	}
	left.Departure.Followed = !o.Absent && o.File.Version.Size > 0 || slices.ContainsFunc(later, func(h heldFile) bool {
		info, err := h.Stat()
		return err == nil && info.Size() > 0
	})
	if left.Departure.How = model.Rotated; !first.found {
		target, _ := os.Readlink(first.via()) // without it the file counts as rotated, which loses nothing
		if left.Departure.How = d.leaving(o.File.Name, target); left.Departure.How == model.Rotated {
			n.went = filepath.Dir(target)
		}
	}
	return left
}

// leaving says how a file has left its name. target is where Linux says that its descriptor leads.
func (t Tree) leaving(name, target string) model.Leaving {
	target, deleted := strings.CutSuffix(target, " (deleted)")
	base := filepath.Base(target)
	if log, is := model.Unrotated(base); is && log == path.Base(name) {
		return model.Rotated
	}
	// NFS and FUSE give a hidden name to an unlinked file that is open.
	if strings.HasPrefix(base, ".nfs") || strings.HasPrefix(base, ".fuse_hidden") {
		return model.Unlinked
	}
	root, _ := filepath.Abs(t.Root)
	root, _ = filepath.EvalSymlinks(root)
	switch now, err := filepath.Rel(root, target); {
	case err != nil || !filepath.IsLocal(now) || !t.selects(now):
		return model.Rotated
	case deleted && now == name:
		return model.Unlinked
	}
	return model.Renamed
}

// selects reports whether a scan would find a file of that name.
func (t Tree) selects(name string) bool {
	for dir := model.Parent(name); dir != "."; dir = model.Parent(dir) {
		if !t.Takes(dir, true) {
			return false
		}
	}
	return t.Takes(name, false) && t.reaches(name)
}
