package dir_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/xattr"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

// onRamfs runs the test again in a mount namespace of its own, where its temporary
// directories are on ramfs, which has no extended attributes. It reports whether this is that run.
func onRamfs(t *testing.T) bool {
	const marker = "CHUNKLINE_TEST_ON_RAMFS"
	if os.Getenv(marker) != "" {
		if err := xattr.Set(t.TempDir(), "user.test", nil); !errors.Is(err, errors.ErrUnsupported) {
			t.Fatalf("setting an attribute gives %v", err)
		}
		return true
	}
	mounted := []string{"--map-root-user", "--mount", "sh", "-c", `mount -t ramfs none "$0" && TMPDIR="$0" GOTMPDIR="$0" exec "$@"`, t.TempDir()}
	if out, err := exec.Command("unshare", append(mounted, "true")...).CombinedOutput(); err != nil {
		t.Skipf("mounting is not permitted here: %v: %s", err, out)
	}
	child := exec.Command("unshare", append(mounted, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")...)
	child.Env = append(os.Environ(), marker+"=1")
	if out, err := child.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		t.Errorf("on ramfs: %v\n%s", err, out)
	}
	return false
}

func (f *folder) sidecars() []string {
	return must(filepath.Glob(f.at(".chunkline/generations/*/*")))(f.T)
}

func TestWithoutAttributes(t *testing.T) {
	if !onRamfs(t) {
		return
	}
	older, newer := newVersion("a", 1, 100), newVersion("a", 2, 100)
	older.ModTime, newer.ModTime = time.Unix(1_700_000_000, 0), time.Unix(1_700_000_000, 0)

	t.Run("each file keeps its generation, and one sidecar", func(t *testing.T) {
		f := newFolder(t)
		f.publish(older)
		f.publish(newer)
		if len(f.sidecars()) != 1 {
			t.Errorf("the sidecars are %q", f.sidecars())
		}
	})
	t.Run("a file that was only touched keeps it too", func(t *testing.T) {
		f := newFolder(t)
		f.publish(older)
		check(t, os.Chtimes(f.at("a"), time.Time{}, time.Now()))
		if o := f.stat("a"); !o.AsSent() || !o.Edited.IsZero() {
			t.Errorf("it is found as %+v", o)
		}
	})
	t.Run("the contract holds", func(t *testing.T) {
		storagetest.RunTarget(t, func(t *testing.T) storagetest.Site { return newFolder(t).site(true) })
	})
	t.Run("an upload gets a sidecar", func(t *testing.T) {
		f := newFolder(t)
		target := soleWriter(t, f.root)
		upload, parts := uploaded(t, target, newer)
		check(t, storagetest.Complete(t.Context(), target, upload, parts, chunk.Checksum(newer.Data)))
		f.want(newer)
	})
	t.Run("a crash before the rename leaves the older generation", func(t *testing.T) {
		f := newFolder(t)
		f.publish(older)
		kept, sidecar := f.at("kept"), f.sidecars()[0]
		text := must(os.ReadFile(sidecar))(t)
		check(t, os.Link(f.at("a"), kept))
		f.publish(newer)
		check(t, os.WriteFile(sidecar, text, 0o644))
		f.want(newer) // as after a crash just past the rename
		check(t, os.Rename(kept, f.at("a")))
		f.want(older)
	})
	t.Run("a file that has been changed or replaced has no generation", func(t *testing.T) {
		for name, change := range map[string]func(file string) error{
			"content": func(file string) error { return os.WriteFile(file, newer.Data, 0o644) },
			"size": func(file string) error {
				return errors.Join(os.Truncate(file, 1), os.Chtimes(file, time.Time{}, older.ModTime))
			},
			"inode and content": func(file string) error {
				return errors.Join(os.WriteFile(file+"2", newer.Data, 0o644), os.Chtimes(file+"2", time.Time{}, older.ModTime), os.Rename(file+"2", file))
			},
		} {
			f := newFolder(t)
			f.publish(older)
			if check(t, change(f.at("a"))); f.stat("a").Generation != nil {
				t.Errorf("the sidecar is believed with another %s", name)
			}
		}
	})
	t.Run("a copy of the directory keeps its generations", func(t *testing.T) {
		f := newFolder(t)
		f.publish(older)
		copied := f.at("copy")
		check(t, errors.Join(os.WriteFile(copied, older.Data, 0o644), os.Chtimes(copied, time.Time{}, older.ModTime), os.Rename(copied, f.at("a"))))
		if g := f.stat("a").Generation; g == nil || g.Compare(older.Generation) != 0 {
			t.Errorf("the generation is %v", g)
		}
	})
	t.Run("only old sidecars of files that are gone are pruned", func(t *testing.T) {
		f := newFolder(t)
		f.publish(older)
		f.publish(newVersion("taken", 1, 1))
		for _, name := range f.sidecars() {
			check(t, os.Chtimes(name, time.Time{}, time.Now().Add(-time.Hour)))
		}
		f.publish(newVersion("just taken", 1, 1))
		check(t, errors.Join(os.Remove(f.at("taken")), os.Remove(f.at("just taken"))))
		for range 64 {
			check(t, f.Sweep(t.Context()))
		}
		if f.want(older); len(f.sidecars()) != 2 {
			t.Errorf("the sidecars are %q", f.sidecars())
		}
	})
	t.Run("version 2 is written, version 1 is read, and a later one is refused", func(t *testing.T) {
		f, v := newFolder(t), newVersion("a", 1, 0)
		v.ModTime, v.Lineage = older.ModTime, "camera"
		f.publish(v)
		inode := must(os.Stat(f.at("a")))(t).Sys().(*syscall.Stat_t).Ino
		sample := func(name string) string {
			return strings.Replace(strings.TrimSpace(string(must(os.ReadFile("testdata/"+name))(t))), "INODE", fmt.Sprint(inode), 1)
		}
		name := f.at(".chunkline/generations/ca9/ca978112ca1bbdcafac231b39a23dc4d.e.1.json")
		if got := string(must(os.ReadFile(name))(t)); got != sample("sidecar-v2.json") || f.stat("a").Lineage != "camera" {
			t.Errorf("the sidecar is\n%s, want\n%s", got, sample("sidecar-v2.json"))
		}
		check(t, os.WriteFile(name, []byte(sample("sidecar-v1.json")), 0o644))
		f.want(v)
		check(t, os.WriteFile(name, []byte(`{"chunkline":3}`), 0o644))
		_, err := f.Stat(t.Context(), "a")
		wantKind(t, err, storage.Refused)
	})
}
