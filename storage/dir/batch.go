package dir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// A batch takes no new calls once it is this old, or has this many folders open.
const (
	batchAge     = time.Second
	batchFolders = 128
)

// batch is the open directory, as the calls share it that overlap in time. They read its marker once, and find
// each folder open that one of them has needed. It is closed when the last of them has left.
//
// Anyone may remove, move or replace a folder at any time. So whenever an open folder is about to be used, a stat
// shows that its path still leads to it.
type batch struct {
	dir          *Directory
	root         *os.Root
	top          *os.File    // the same, for calls that need a descriptor
	info, marker fs.FileInfo // of the directory and its marker, as they were when the batch began
	volume       *volume
	began        time.Time

	mu      sync.Mutex
	users   int
	folders map[string]*folder
	opened  []*folder // has those too that have left their paths, and may still be in use
}

// folder is one that a batch holds open.
type folder struct {
	name string
	root *os.Root
	file *os.File
	info fs.FileInfo // as it was when it was opened
	// legacy is read once, when it is first needed.
	legacy func() legacy
}

// join adds the caller to the current batch, or begins the next. The caller must leave it.
func (d *Directory) join() (*batch, error) {
	if b := d.current.Load(); b != nil && b.admit() {
		if b.marked() {
			return b, nil
		}
		b.leave()
	}
	b, err := d.newBatch()
	if err == nil {
		d.current.Store(b)
	}
	return b, err
}

// newBatch begins a batch that no other call joins, as for work that takes long.
func (d *Directory) newBatch() (*batch, error) {
	marker, _ := os.Lstat(filepath.Join(d.path, markerFile)) // before it is read, so that any later change shows
	root, err := d.enter()
	if err != nil {
		return nil, err
	}
	top, err := openFolder(root, ".")
	if err != nil {
		return nil, unavailable(opReach, err)
	}
	return &batch{
		dir: d, root: root, top: top.file, info: top.info, marker: marker, volume: d.volumeOf(top.info),
		began: time.Now(), users: 1, folders: map[string]*folder{},
	}, nil
}

func (b *batch) admit() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.users == 0 || len(b.opened) >= batchFolders || time.Since(b.began) > batchAge {
		return false
	}
	b.users++
	return true
}

// marked reports whether the directory's path still leads to the marker that was read.
func (b *batch) marked() bool {
	now, err := os.Lstat(filepath.Join(b.dir.path, markerFile))
	return err == nil && b.marker != nil && os.SameFile(now, b.marker) && etagOf(now) == etagOf(b.marker)
}

func (b *batch) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.users--; b.users == 0 {
		b.closeFolders()
		b.top.Close()
		b.root.Close()
	}
}

// closeFolders is for a batch's only user.
func (b *batch) closeFolders() {
	for _, f := range b.opened {
		f.close()
	}
	b.opened = nil
	clear(b.folders)
}

func (f *folder) close() {
	f.file.Close()
	f.root.Close()
}

// inPlace reports whether a folder is at its path, with the owner's settings that it was opened with.
func (b *batch) inPlace(f *folder) bool {
	now, err := os.Lstat(b.dir.path + string(filepath.Separator) + filepath.FromSlash(f.name))
	if err != nil || !os.SameFile(now, f.info) || now.Mode() != f.info.Mode() || groupOf(now) != groupOf(f.info) {
		return false
	}
	// The stat has followed any link that has taken the place of a folder above.
	if parentOf(f.name) == "." || isOwn(f.name) || hasNoLink(b.top, f.name) {
		return true
	}
	_, err = walk{}.above(b.root, f.name)
	return err == nil
}

var errReplaced = errors.New("the directory was moved or replaced while a file was being written to it")

// reach returns the folder of that name. With an error it returns the innermost folder above that
// is there, or nil.
func (b *batch) reach(name string, w walk) (*folder, error) {
	near := b.nearestOpen(name)
	if near != nil && near.name == name {
		return near, nil
	}
	top, from := b.root, "."
	if near != nil {
		top, from = near.root, near.name
	} else if now, err := os.Stat(b.dir.path); err != nil || !os.SameFile(now, b.info) {
		return nil, unavailable(opReach, errReplaced)
	}
	inner, reached, err := w.down(top, from, name)
	if inner == nil {
		return nil, err
	} else if near != nil && reached == from {
		inner.Close()
		return near, err
	}
	f, failure := b.add(inner, reached)
	if failure != nil {
		return nil, failure
	}
	return f, err
}

// nearestOpen returns the innermost folder at or above name that is open and in place, or nil.
func (b *batch) nearestOpen(name string) *folder {
	for ; ; name = parentOf(name) {
		b.mu.Lock()
		f := b.folders[name]
		b.mu.Unlock()
		if f != nil && b.inPlace(f) {
			return f
		} else if name == "." {
			return nil
		}
	}
}

// add takes over a folder that a walk has opened.
func (b *batch) add(root *os.Root, name string) (*folder, error) {
	f, err := openFolder(root, name)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.folders[name], b.opened = f, append(b.opened, f)
	return f, nil
}

// openFolder takes over root, and closes it if it fails.
func openFolder(root *os.Root, name string) (_ *folder, err error) {
	f := &folder{name: name, root: root}
	if f.file, err = root.OpenFile(".", os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		f.info, err = f.file.Stat()
	}
	if err != nil {
		f.close()
		return nil, err
	}
	f.legacy = sync.OnceValue(func() legacy { return legacyOf(f) })
	return f, nil
}

// above returns the folder of a path, as reach does, and creates nothing.
func (b *batch) above(name string) (*folder, error) {
	return b.reach(parentOf(name), walk{check: b.check})
}

func (b *batch) check(l level) error {
	if l.name == ownFolder || isOwn(l.name) {
		return nil
	}
	return b.dir.checkLevel(b.root, l)
}

// makeAbove returns the folder of a file, which it creates if need be, with the modes that the file's sender gave.
// New folders become durable with the first sync of a name in them.
func (b *batch) makeAbove(f storage.File) (*folder, error) {
	if isOwn(f.Name()) {
		return b.makeOwn(parentOf(f.Name()))
	}
	w := walk{check: b.check, create: func(l level) error {
		b.volume.anchors.forget(l.name)
		err := createFolder(l.parent, l.base, folderMode(f, l.name))
		if errors.Is(err, fs.ErrPermission) && chunk.IsMirrorID(f.Lineage) && openUp(b.root, parentOf(l.name)) == nil {
			err = createFolder(l.parent, l.base, folderMode(f, l.name))
		}
		return err
	}}
	above, err := b.reach(parentOf(f.Name()), w)
	if err == nil && isLocked(above, f) {
		if err = openUp(b.root, above.name); err == nil {
			return b.reach(above.name, w)
		}
	}
	return above, err
}

// isLocked reports whether a folder of a mirror must be opened up for one of its files.
func isLocked(above *folder, f storage.File) bool {
	return chunk.IsMirrorID(f.Lineage) && above.info.Mode()&ownerAccess != ownerAccess
}

// makeOwn returns one of chunkline's own folders, which it creates if need be.
func (b *batch) makeOwn(name string) (*folder, error) { return b.reach(name, privateWalk) }

// parentOf is path.Dir for a clean name, which it need not read to its start.
func parentOf(name string) string {
	if above, _ := path.Split(name); above != "" {
		return above[:len(above)-1]
	}
	return "."
}
