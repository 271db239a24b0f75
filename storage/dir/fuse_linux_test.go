package dir_test

import (
	"sync"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// quirkyMount is a FUSE file system that passes requests on to a directory, with the quirks that a test sets.
type quirkyMount struct {
	// key is equal for names that are one, and keep gives the spelling that a new name is kept in.
	key, keep func(string) string
	// plainRename refuses the flags of renameat2, as NFS does.
	plainRename bool
	// fixedMode, if set, is given to every file and folder, and then no mode, time or attribute can be set.
	fixedMode uint32
	// noLinks refuses hard links, as many SMB mounts do.
	noLinks bool

	fuse.RawFileSystem
	spellings sync.Map // by key, for all folders alike
}

func (m *quirkyMount) folder(t *testing.T) *folder {
	point := t.TempDir()
	m.RawFileSystem = fs.NewNodeFS(must(fs.NewLoopbackRoot(t.TempDir()))(t), &fs.Options{})
	server, err := fuse.NewServer(m, point, &fuse.MountOptions{DirectMount: true})
	if err != nil {
		t.Skipf("FUSE is not available here: %v", err)
	}
	go server.Serve()
	t.Cleanup(func() { check(t, server.Unmount()) })
	check(t, server.WaitMount())
	// So that only the mount's own modes keep anyone out.
	check(t, syscall.Chmod(point+"/..", 0o755))
	return &folder{T: t, Directory: marked(t, point), root: point}
}

func (m *quirkyMount) existing(name string) string {
	if m.key != nil {
		if kept, ok := m.spellings.Load(m.key(name)); ok {
			return kept.(string)
		}
	}
	return name
}

func (m *quirkyMount) created(name string) string {
	if m.keep != nil {
		name = m.keep(name)
	}
	if m.key != nil {
		m.spellings.LoadOrStore(m.key(name), name)
	}
	return m.existing(name)
}

func (m *quirkyMount) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return m.RawFileSystem.Lookup(cancel, in, m.existing(name), out)
}

func (m *quirkyMount) Unlink(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return m.RawFileSystem.Unlink(cancel, in, m.existing(name))
}

func (m *quirkyMount) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	if m.fixedMode != 0 {
		in.Mode = m.fixedMode
	}
	return m.RawFileSystem.Create(cancel, in, m.created(name), out)
}

func (m *quirkyMount) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	if m.fixedMode != 0 {
		in.Mode = m.fixedMode
	}
	return m.RawFileSystem.Mkdir(cancel, in, m.created(name), out)
}

func (m *quirkyMount) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	if m.plainRename && in.Flags != 0 {
		return fuse.EINVAL
	}
	return m.RawFileSystem.Rename(cancel, in, m.existing(from), m.created(to))
}

func (m *quirkyMount) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if m.fixedMode != 0 && in.Valid&fuse.FATTR_SIZE == 0 {
		return fuse.EPERM
	}
	return m.RawFileSystem.SetAttr(cancel, in, out)
}

func (m *quirkyMount) SetXAttr(cancel <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	if m.fixedMode != 0 {
		return fuse.EPERM
	}
	return m.RawFileSystem.SetXAttr(cancel, in, name, value)
}

func (m *quirkyMount) Link(cancel <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	if m.noLinks {
		return fuse.EPERM
	}
	return m.RawFileSystem.Link(cancel, in, name, out)
}
