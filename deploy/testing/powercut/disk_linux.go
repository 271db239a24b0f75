package powercut

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	fusefs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// Disk passes requests on to a directory, and keeps a copy of each file and directory as it was last synced.
type Disk struct {
	// Dir is where it is mounted.
	Dir string
	fuse.RawFileSystem

	onSync  func(Sync) (saves bool)
	lookups atomic.Int64
	server  *fuse.Server
	// unmounted belongs to the test's goroutine.
	unmounted bool

	mu      sync.Mutex
	root    *node
	byID    map[uint64]*node // by the kernel's number for it
	byInode map[uint64]*node
}

// Sync is a request to sync a file or a directory.
type Sync struct {
	Name  string // the last part of the name under which it was created; "." for the top
	IsDir bool
}

type node struct {
	Sync
	// pinned keeps the inode from being used again, and reads it under whatever name it has.
	pinned *os.File
	saved  *state // nil until its first sync
}

func (n *node) path() string { return fmt.Sprintf("/proc/self/fd/%d/.", n.pinned.Fd()) }

// Mount mounts an empty disk on a directory until the test ends, or skips the test. If onSync is set, it is called
// during each sync, and may have that come to nothing.
func Mount(t *testing.T, dir string, onSync func(Sync) (saves bool)) *Disk {
	t.Helper()
	backing := t.TempDir()
	loopback, err := fusefs.NewLoopbackRoot(backing)
	if err != nil {
		t.Fatal(err)
	}
	top, err := os.Open(backing)
	if err != nil {
		t.Fatal(err)
	}
	root := &node{Sync: Sync{".", true}, pinned: top}
	d := &Disk{
		Dir: dir, RawFileSystem: fusefs.NewNodeFS(loopback, &fusefs.Options{}), onSync: onSync,
		root: root, byID: map[uint64]*node{fuse.FUSE_ROOT_ID: root}, byInode: map[uint64]*node{},
	}
	t.Cleanup(func() {
		for _, n := range d.byInode {
			n.pinned.Close()
		}
		top.Close()
	})
	// With READDIRPLUS or passthrough, the kernel would learn of files, or sync them, unseen.
	options := &fuse.MountOptions{DirectMount: true, DisableReadDirPlus: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH}
	if d.server, err = fuse.NewServer(d, dir, options); err != nil {
		t.Skipf("FUSE is not available here: %v", err)
	}
	go d.server.Serve()
	t.Cleanup(func() {
		if err := d.Unmount(); err != nil {
			t.Error(err)
		}
	})
	if err := d.server.WaitMount(); err != nil {
		t.Fatal(err)
	}
	return d
}

// Unmount fails while anything on the disk is open.
func (d *Disk) Unmount() error {
	if d.unmounted {
		return nil
	}
	// Without the force, it would be served until every mount namespace had ended that other tests have made meanwhile.
	if syscall.Unmount(d.Dir, syscall.MNT_FORCE) == nil {
		d.server.Wait()
	} else if err := d.server.Unmount(); err != nil {
		return err
	}
	d.unmounted = true
	return nil
}

// Lookups returns how many parts of paths have been resolved. The kernel caches none of them.
func (d *Disk) Lookups() int64 { return d.lookups.Load() }

// The methods below serve the kernel.

func (d *Disk) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	d.lookups.Add(1)
	return d.found(d.RawFileSystem.Lookup(cancel, in, name, out), out)
}

func (d *Disk) Link(cancel <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return d.found(d.RawFileSystem.Link(cancel, in, name, out), out)
}

func (d *Disk) found(status fuse.Status, out *fuse.EntryOut) fuse.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.byInode[out.Ino]; status.Ok() && n != nil {
		d.byID[out.NodeId] = n
	}
	return status
}

func (d *Disk) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return d.create(in.NodeId, Sync{name, false}, &out.EntryOut, func() fuse.Status { return d.RawFileSystem.Create(cancel, in, name, out) })
}

func (d *Disk) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return d.create(in.NodeId, Sync{name, true}, out, func() fuse.Status { return d.RawFileSystem.Mkdir(cancel, in, name, out) })
}

func (d *Disk) create(parent uint64, what Sync, out *fuse.EntryOut, create func() fuse.Status) fuse.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	if status := create(); !status.Ok() {
		return status
	}
	pinned, err := os.Open(d.byID[parent].path() + "/" + what.Name)
	if err != nil {
		return fuse.ToStatus(err)
	}
	n := &node{Sync: what, pinned: pinned}
	d.byID[out.NodeId], d.byInode[out.Ino] = n, n
	return fuse.OK
}

// Rename is kept apart from syncs and cuts, which would otherwise list a directory while it changes.
func (d *Disk) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.RawFileSystem.Rename(cancel, in, from, to)
}

func (d *Disk) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status    { return d.sync(in.NodeId) }
func (d *Disk) FsyncDir(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status { return d.sync(in.NodeId) }

// sync saves the state that its beginning has found, so that a change during a slow one is not covered.
func (d *Disk) sync(id uint64) fuse.Status {
	d.mu.Lock()
	n := d.byID[id]
	now, err := d.read(n)
	d.mu.Unlock()
	if err != nil || d.onSync != nil && !d.onSync(n.Sync) {
		return fuse.ToStatus(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if n.saved == nil || n.saved.read.Before(now.read) {
		n.saved = now
	}
	return fuse.OK
}

// Cut says what survives a power cut beside that which was synced.
type Cut int

const (
	// OnlySynced leaves nothing else.
	OnlySynced Cut = iota
	// AllNames leaves every name, as a journal may, and of the files' bytes only what was synced.
	AllNames
)

func (c Cut) String() string { return [...]string{"only what was synced", "all names"}[c] }

// Image writes what a power cut at this moment would leave into a directory. The disk itself goes on.
func (d *Disk) Image(cut Cut, into string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.restore(d.root, cut, into)
}

func (d *Disk) restore(n *node, cut Cut, name string) (err error) {
	saved := n.saved
	if n.IsDir && cut == AllNames {
		if saved, err = d.read(n); err != nil {
			return err
		}
	}
	if !n.IsDir {
		return saved.writeFile(name)
	}
	if err := os.MkdirAll(name, 0o700); err != nil || saved == nil {
		return err
	}
	for base, child := range saved.entries {
		if err := d.restore(child, cut, filepath.Join(name, base)); err != nil {
			return err
		}
	}
	return nil
}

// list returns the files and directories in a directory. The caller holds d.mu.
func (d *Disk) list(n *node) (map[string]*node, error) {
	listed, err := os.ReadDir(n.path())
	entries := map[string]*node{}
	for _, entry := range listed {
		if info, err := entry.Info(); err == nil {
			if child := d.byInode[info.Sys().(*syscall.Stat_t).Ino]; child != nil {
				entries[entry.Name()] = child
			}
		}
	}
	if errors.Is(err, fs.ErrNotExist) { // it has been removed
		err = nil
	}
	return entries, err
}
