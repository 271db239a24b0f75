package dir_test

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/xattr"
	"golang.org/x/sys/unix"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

const nobody, salesGroup = 65534, 4321

func (f *folder) wantMode(path string, want fs.FileMode) {
	f.Helper()
	if got := must(os.Stat(f.at(path)))(f.T).Mode() &^ fs.ModeDir; got != want {
		f.Errorf("%s has the mode %v, want %v", path, got, want)
	}
}

func withModes(path string, mode fs.FileMode, folders ...fs.FileMode) version {
	v := newVersion(path, 1, 2500)
	v.Mode, v.DirModes, v.ModTime = &mode, folders, time.Unix(1_700_000_000, 0)
	return v
}

func setUmask(t *testing.T, mask int) {
	before := syscall.Umask(mask)
	t.Cleanup(func() { syscall.Umask(before) })
}

// dropRoot has the test's goroutine use files as an ordinary user, who owns the directory. Its thread ends with the test.
func dropRoot(t *testing.T, root string) {
	if os.Geteuid() != 0 {
		return
	}
	check(t, os.Chmod(filepath.Dir(root), 0o755))
	check(t, filepath.WalkDir(root, func(name string, _ fs.DirEntry, _ error) error { return os.Chown(name, nobody, -1) }))
	runtime.LockOSThread()
	check(t, unix.Setfsuid(nobody))
	t.Cleanup(func() { check(t, unix.Setfsuid(0)) })
}

func TestFoldersAreCreatedWithTheirModes(t *testing.T) {
	setUmask(t, 0o022)
	forEachWay(t, func(t *testing.T, write func(*folder, version) error) {
		f := newFolder(t)
		check(t, write(f, withModes("prefix/private/read-only/shared/a", 0o644, 0o700, 0o550, 0o775)))
		check(t, write(f, withModes("prefix/private/b", 0o644, 0o777)))
		for path, mode := range map[string]fs.FileMode{
			"prefix": 0o755, "prefix/private": 0o700, "prefix/private/read-only": 0o750, "prefix/private/read-only/shared": 0o775,
		} {
			f.wantMode(path, mode)
		}
	})
}

func TestUploadHeaderOfVersion2(t *testing.T) {
	f, v := newFolder(t), withModes("d/a", 0o640, 0o710)
	target := soleWriter(t, f.root)
	upload, parts := uploaded(t, target, v)
	sample := strings.TrimSpace(string(must(os.ReadFile("testdata/upload-v2.json"))(t)))
	if got := string(must(os.ReadFile(f.at(".chunkline/uploads/" + upload.ID + ".json")))(t)); got != sample {
		t.Errorf("the header is\n%s, want\n%s", got, sample)
	}
	check(t, storagetest.Complete(t.Context(), soleWriter(t, f.root), upload, parts, chunk.Checksum(v.Data)))
	f.wantMode("d", 0o710)
}

func TestUnfinishedFilesArePrivate(t *testing.T) {
	setUmask(t, 0)
	folders := []string{".chunkline/drafts", ".chunkline/uploads", ".chunkline/staging", "outside/cluster"}
	for name, earlier := range map[string][]string{"new": nil, "of an earlier release": append([]string{".chunkline/generations"}, folders...)} {
		t.Run(name, func(t *testing.T) {
			f := &folder{T: t, root: t.TempDir()}
			for _, folder := range append([]string{"outside"}, earlier...) {
				check(t, os.MkdirAll(f.at(folder), 0o755))
			}
			within, outside := marked(t, f.root), marked(t, f.at("outside"))
			uploaded(t, within.Target(true), withModes("a", 0o600))
			for _, staging := range []storage.Staging{within.Staging(".chunkline/staging/cluster"), outside.Staging("cluster")} {
				check(t, staging.Probe(t.Context()))
				check(t, staging.Put(t.Context(), "segment", content([]byte("secret"))))
			}
			for _, folder := range slices.Concat(folders, earlier) {
				f.wantMode(folder, 0o700)
			}
		})
	}
}

// defaultACL is u::rwx,u:nobody:r-x,g::r-x,m::r-x,o::---.
func defaultACL() []byte {
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range [][3]uint32{{0x01, 7, ^uint32(0)}, {0x02, 5, nobody}, {0x04, 5, ^uint32(0)}, {0x10, 5, ^uint32(0)}, {0x20, 0, ^uint32(0)}} {
		acl = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(acl, e[0]|e[1]<<16), e[2])
	}
	return acl
}

func TestFileInheritsFromItsOwnFolder(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder to any group")
	}
	setUmask(t, 0o022)
	forEachWay(t, func(t *testing.T, write func(*folder, version) error) {
		f := newFolder(t)
		check(t, os.Mkdir(f.at("sales"), 0o770))
		check(t, os.Chown(f.at("sales"), -1, salesGroup))
		check(t, os.Chmod(f.at("sales"), 0o770|fs.ModeSetgid))
		check(t, os.Mkdir(f.at("audit"), 0o755))
		if err := xattr.Set(f.at("audit"), "system.posix_acl_default", defaultACL()); err != nil {
			t.Skipf("there are no ACLs here: %v", err)
		}
		for _, v := range []version{withModes("sales/a", 0o640), withModes("sales/q1/a", 0o640, 0o770), withModes("audit/a", 0o664)} {
			check(t, write(f, v))
			f.want(v)
			created := v.Path + ".created"
			check(t, os.WriteFile(f.at(created), nil, *v.Mode))
			got, want := must(os.Stat(f.at(v.Path)))(t), must(os.Stat(f.at(created)))(t)
			gotACL, _ := xattr.Get(f.at(v.Path), "system.posix_acl_access") // there is none in sales
			wantACL, _ := xattr.Get(f.at(created), "system.posix_acl_access")
			if group := got.Sys().(*syscall.Stat_t).Gid; group != want.Sys().(*syscall.Stat_t).Gid || got.Mode() != want.Mode() || !slices.Equal(gotACL, wantACL) {
				t.Errorf("%s has the group %d, the mode %v and the ACL %x, unlike a file that is created there", v.Path, group, got.Mode(), gotACL)
			}
		}
		f.wantMode("sales/q1", 0o770|fs.ModeSetgid)
		if left := must(filepath.Glob(f.at("*/.chunkline*")))(t); left != nil {
			t.Errorf("%q is left", left)
		}
	})
}

func TestUploadOutlastsAFolderThatIsNotWritable(t *testing.T) {
	f, v := newFolder(t), withModes("locked/a", 0o444)
	check(t, os.Mkdir(f.at("locked"), 0o555))
	target := soleWriter(t, f.root)
	dropRoot(t, f.root)
	upload, parts := uploaded(t, target, v)
	for range 2 {
		wantRefusal(t, storagetest.Complete(t.Context(), target, upload, parts, chunk.Checksum(v.Data)), "permission denied")
	}
	check(t, os.Chmod(f.at("locked"), 0o755))
	check(t, storagetest.Complete(t.Context(), target, upload, parts, chunk.Checksum(v.Data)))
	f.want(v)
}

func TestMountThatRefusesModesAndTimes(t *testing.T) {
	setUmask(t, 0o022)
	forEachWay(t, func(t *testing.T, write func(*folder, version) error) {
		f := (&quirkyMount{fixedMode: 0o755}).folder(t)
		var warnings []string
		f.Warn = func(err error) { warnings = append(warnings, err.Error()) }
		shared := withModes("d/a", 0o644, 0o775)
		check(t, write(f, shared))
		f.want(shared)
		check(t, f.byDraft(withModes("b", 0o644)))
		check(t, f.byDraft(withModes("c", 0o644)))
		if n := len(warnings); n == 0 || n > 2 || !strings.Contains(warnings[0], "modification times and permissions") {
			t.Errorf("the warnings are %q", warnings) // the upload's restart has one of its own
		}

		staging := f.Staging(".chunkline/staging/cluster")
		check(t, staging.Admit(shared.File, 1))
		private := []version{withModes("e", 0o600), withModes("f/a", 0o644, 0o700)}
		for _, v := range private {
			wantRefusal(t, write(f, v), "everyone could read a file that is only for its owner")
			wantRefusal(t, staging.Admit(v.File, 0), "everyone could read")
		}
		if c := checked(t, f.root); c.Status != storage.Warn || !strings.Contains(c.Detail, "modification times") || !strings.Contains(c.Detail, "everyone could read") {
			t.Errorf("the doctor finds %+v", c)
		}
		check(t, os.Chmod(filepath.Dir(f.root), 0o700))
		for _, v := range private {
			check(t, write(f, v))
		}
	})
}

func TestTrialFailsWhereWorkersCannotWriteDrafts(t *testing.T) {
	f := newFolder(t)
	check(t, os.Chmod(f.at(".chunkline/drafts"), 0o500))
	dropRoot(t, f.root)
	if c := checked(t, f.root); c.Status != storage.Fail || !strings.Contains(c.Detail, "permission denied") {
		t.Errorf("the doctor finds %+v", c)
	}
}
