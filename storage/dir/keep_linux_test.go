package dir_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

func (f *folder) tryKeep(path string, place storage.Place) (string, error) {
	f.token++
	return f.Target(false).Keep(f.Context(), storage.Lease{Epoch: "e", Token: f.token}, path, f.stat(path), place)
}

func (f *folder) keep(path string, place storage.Place) string {
	f.Helper()
	return must(f.tryKeep(path, place))(f.T)
}

func (f *folder) wantText(path, want string) {
	f.Helper()
	if got := string(must(os.ReadFile(f.at(path)))(f.T)); got != want {
		f.Errorf("%q holds %q, want %q", path, got, want)
	}
}

func TestContractWithoutLinks(t *testing.T) {
	for name, mode := range map[string]uint32{"with attributes": 0, "nor attributes, times or modes": 0o700} {
		t.Run(name, func(t *testing.T) {
			mount := (&quirkyMount{noLinks: true, plainRename: true, fixedMode: mode}).folder(t)
			storagetest.RunTarget(t, func(t *testing.T) storagetest.Site {
				root := must(os.MkdirTemp(mount.root, ""))(t)
				return (&folder{T: t, Directory: marked(t, root), root: root}).site(true)
			})
		})
	}
}

func TestKeptFileIsALinkInAPrivateFolder(t *testing.T) {
	f := newFolder(t)
	f.publish(withModes("a", 0o644))
	name := f.keep("a", storage.AsVersion)
	if !os.SameFile(must(os.Stat(f.at("a")))(t), must(os.Stat(f.at(name)))(t)) {
		t.Error("it was copied")
	}
	f.wantMode(storage.VersionsFolder, 0o700)
	check(t, os.Chmod(f.at(storage.VersionsFolder), 0o755))
	marked(t, f.root)
	f.wantMode(storage.VersionsFolder, 0o700)
	for _, path := range []string{name, ".chunkline./versions/a", ".Chunkline /versions/a"} {
		f.refuses(path, "reserved")
	}
	check(t, f.Reset())
	f.wantText(name, string(withModes("a", 0).Data))
	check(t, f.Target(false).Discard(t.Context(), name))
	if left := must(os.ReadDir(f.at(storage.VersionsFolder)))(t); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestStatTellsAnEditFromWhatIsNone(t *testing.T) {
	v, earlier := newVersion("a", 1, 4), time.Now().Add(-time.Hour)
	v.ModTime, v.Lineage = time.Unix(1_700_000_000, 0), "camera"
	write := func(file, text string, at time.Time) error {
		return errors.Join(os.WriteFile(file, []byte(text), 0o644), os.Chtimes(file, at, at))
	}
	replace := func(at time.Time) func(string) error {
		return func(file string) error { return errors.Join(os.Remove(file), write(file, "mine", at)) }
	}
	for name, c := range map[string]struct {
		change                   func(file string) error
		foreign, altered, edited bool
	}{
		"touch":                       {change: func(file string) error { return os.Chtimes(file, earlier, earlier) }},
		"chmod":                       {change: func(file string) error { return os.Chmod(file, 0o400) }},
		"link":                        {change: func(file string) error { return os.Link(file, file+"2") }},
		"the same bytes":              {change: func(file string) error { return write(file, string(v.Data), earlier) }},
		"other bytes":                 {func(file string) error { return write(file, "mine", earlier) }, false, true, true},
		"more bytes, at the old time": {func(file string) error { return write(file, "longer", v.ModTime) }, false, true, true},
		"another file":                {replace(earlier), true, false, true},
		"one from before the set-up":  {replace(earlier.Add(-2 * time.Hour)), true, false, false},
		"one from the future":         {replace(earlier.AddDate(10, 0, 0)), true, false, false},
	} {
		f := newFolder(t)
		check(t, os.Chtimes(f.at(".chunkline/id"), time.Time{}, earlier.Add(-time.Hour)))
		check(t, f.Target(false).Probe(t.Context(), time.Minute))
		f.Directory = marked(t, f.root)
		f.publish(v)
		check(t, c.change(f.at("a")))
		o := f.stat("a")
		if (o.Generation == nil) != c.foreign || o.Altered != c.altered || o.Edited.IsZero() == c.edited || (o.CRC != nil) != o.AsSent() || (o.Lineage == "") != c.foreign {
			t.Errorf("%s: it is found as %+v", name, o)
		}
	}
}

func TestEachEditIsKept(t *testing.T) {
	f, v := newFolder(t), newVersion("a", 1, 4)
	kept := map[string]string{}
	for _, text := range []string{"mine", "also"} {
		f.publish(v)
		// Nothing but the bytes may tell the two apart.
		check(t, errors.Join(os.WriteFile(f.at("a"), []byte(text), 0o644), os.Chtimes(f.at("a"), time.Time{}, time.Unix(1, 0))))
		kept[text] = f.keep("a", storage.ForAWhile)
	}
	f.publish(v)
	for text, name := range kept {
		f.wantText(name, text)
	}
}

func TestFileThatChangesDuringAWriteIsNotReplaced(t *testing.T) {
	f, v := newFolder(t), newVersion("a", 1, 10)
	for _, text := range []string{"new", "edited"} {
		draft := must(f.Begin(t.Context(), storage.Lease{Epoch: "e"}, v.Write(f.stat("a"))))(t)
		check(t, draft.Append(t.Context(), content(v.Data)))
		check(t, os.WriteFile(f.at("a"), []byte(text), 0o644))
		wantKind(t, draft.Publish(t.Context()), storage.Changed)
		draft.Close()
		f.wantText("a", text)
	}

	target := soleWriter(t, f.root)
	upload, parts := uploaded(t, target, v)
	commit := must(target.PrepareCommit(t.Context(), upload, parts, chunk.Checksum(v.Data), nil, time.Minute))(t)
	check(t, os.WriteFile(f.at("a"), []byte("edited again"), 0o644))
	_, err := commit(t.Context())
	wantKind(t, err, storage.Changed)
	f.wantText("a", "edited again")
	check(t, storagetest.Complete(t.Context(), target, upload, parts, chunk.Checksum(v.Data)))
	f.want(v)
}

func TestDoctorFindsThatFilesCannotBeKept(t *testing.T) {
	f := newFolder(t)
	dropRoot(t, f.root)
	check(t, os.Mkdir(f.at(storage.VersionsFolder), 0o500))
	if c := checked(t, f.root); c.Status != storage.Fail || !strings.Contains(c.Detail, storage.VersionsFolder) {
		t.Errorf("the doctor finds %+v", c)
	}
	f.publish(newVersion("a", 1, 10))
	if _, err := f.tryKeep("a", storage.AsVersion); !storage.Denied(err) || !strings.Contains(err.Error(), storage.VersionsFolder) {
		t.Errorf("Keep gives %v", err)
	}
}

func TestFullDiskRemovesNoVersion(t *testing.T) {
	root := t.TempDir()
	if err := unix.Mount("none", root, "tmpfs", 0, "size=1m,nr_inodes=64"); err != nil {
		t.Skipf("mounting is not permitted here: %v", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(root, unix.MNT_DETACH)) })
	f, first, second := &folder{T: t, Directory: marked(t, root), root: root}, newVersion("a", 1, 10), newVersion("a", 2, 10)
	f.publish(first)
	name := f.keep("a", storage.ForAWhile)
	f.publish(second)
	for n := 0; os.WriteFile(f.at("filler"+strconv.Itoa(n)), nil, 0o644) == nil; n++ {
	}
	if _, err := f.tryKeep("a", storage.ForAWhile); !storage.Full(err) || storage.KindOf(err) != storage.Unavailable {
		t.Errorf("Keep gives %v (%v)", err, storage.KindOf(err))
	}
	f.want(second)
	f.wantText(name, string(first.Data))
	check(t, f.Target(false).Discard(t.Context(), name))
	f.keep("a", storage.ForAWhile)
}

func TestLinkOrFIFOIsKeptAsItIs(t *testing.T) {
	f := newFolder(t)
	check(t, errors.Join(os.Symlink("/nowhere", f.at("link")), syscall.Mkfifo(f.at("fifo"), 0o644)))
	for path, kind := range map[string]fs.FileMode{"link": fs.ModeSymlink, "fifo": fs.ModeNamedPipe} {
		v := newVersion(path, 1, 10)
		_, err := f.Begin(t.Context(), storage.Lease{Epoch: "e"}, v.Write(nil))
		wantKind(t, err, storage.Changed)
		_, err = f.Target(false).ReadRange(t.Context(), path, 0, 1)
		wantKind(t, err, storage.Refused)
		name := f.keep(path, storage.ForAWhile)
		if again := f.keep(path, storage.ForAWhile); again != name {
			t.Errorf("it is kept as %q and %q", name, again)
		}
		if f.publish(v); must(os.Lstat(f.at(name)))(t).Mode().Type() != kind {
			t.Errorf("the %s is kept as something else", path)
		}
	}
	if _, discarded, err := storage.Prune(t.Context(), f.Target(false), "", storage.Policy{}, time.Now().Add(time.Hour)); err != nil || discarded.Files != 2 {
		t.Errorf("%+v are discarded (error: %v)", discarded, err)
	}
}

func TestFileOfAnotherOwnerIsKeptOrStays(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	f := newFolder(t)
	dropRoot(t, f.root)
	check(t, unix.Setfsuid(0))
	check(t, errors.Join(os.WriteFile(f.at("readable"), []byte("theirs"), 0o644), os.WriteFile(f.at("private"), []byte("theirs"), 0o600), os.Symlink("readable", f.at("link"))))
	check(t, unix.Setfsuid(nobody))

	name := f.keep("readable", storage.ForAWhile)
	if again := f.keep("readable", storage.ForAWhile); again != name {
		t.Errorf("it is kept as %q and %q", name, again)
	}
	f.publish(newVersion("readable", 1, 10))
	f.wantText(name, "theirs")
	if to := must(os.Readlink(f.at(f.keep("link", storage.ForAWhile))))(t); to != "readable" {
		t.Errorf("the kept link leads to %q", to)
	}
	_, err := f.Stat(t.Context(), "private")
	wantKind(t, err, storage.Refused)
	wantKind(t, f.filled(newVersion("private", 1, 10)).Publish(t.Context()), storage.Refused)
}

func TestKeepAgainRenewsTheTime(t *testing.T) {
	f := newFolder(t)
	f.publish(newVersion("a", 1, 10))
	name := f.keep("a", storage.ForAWhile)
	check(t, os.Chtimes(filepath.Dir(f.at(name)), time.Time{}, time.Now().AddDate(0, -1, 0)))
	f.keep("a", storage.ForAWhile)
	if stays, _, err := storage.Prune(t.Context(), f.Target(false), "", storage.Policy{For: time.Hour}, time.Now()); err != nil || stays.Files != 1 {
		t.Errorf("%+v stay (error: %v)", stays, err)
	}
}
