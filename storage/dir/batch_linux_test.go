package dir_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"chunkline/deploy/testing/powercut"
	"chunkline/storage"
)

// These tests are about calls that overlap, and so share open folders. A draft that is not closed keeps its batch open.

func TestNoFileLandsInAFolderThatHasLeftItsPath(t *testing.T) {
	for name, c := range map[string]struct {
		change func(at func(string) string) error
		// refusal is empty if the file is to arrive.
		refusal string
	}{
		"removed":             {func(at func(string) string) error { return os.RemoveAll(at("a")) }, ""},
		"moved":               {func(at func(string) string) error { return os.Rename(at("a/b"), at("moved")) }, ""},
		"the one above moved": {func(at func(string) string) error { return os.Rename(at("a"), at("moved")) }, ""},
		"replaced": {func(at func(string) string) error {
			return errors.Join(os.Rename(at("a/b"), at("moved")), os.Mkdir(at("a/b"), 0o755))
		}, ""},
		"replaced by a link to it": {func(at func(string) string) error {
			return errors.Join(os.Rename(at("a/b"), at("moved")), os.Symlink("../moved", at("a/b")))
		}, `the link "a/b" is in the way`},
		"the one above replaced by a link to it": {func(at func(string) string) error {
			return errors.Join(os.Rename(at("a"), at("moved")), os.Symlink("moved", at("a")))
		}, `the link "a" is in the way`},
	} {
		for _, when := range []string{"before the draft", "during the sync"} {
			t.Run(name+" "+when, func(t *testing.T) {
				var duringSync atomic.Pointer[func()]
				disk := powercut.Mount(t, t.TempDir(), func(powercut.Sync) bool {
					if change := duringSync.Swap(nil); change != nil {
						(*change)()
					}
					return true
				})
				f, v := &folder{T: t, Directory: marked(t, disk.Dir), root: disk.Dir}, newVersion("a/b/second", 1, 10)
				f.publish(newVersion("a/b/first", 1, 10))
				change := func() {
					if err := c.change(f.at); err != nil {
						t.Error(err)
					}
				}
				if when == "before the draft" {
					change()
				} else {
					duringSync.Store(&change)
				}
				draft, err := f.Begin(t.Context(), storage.Lease{Epoch: "e"}, v.Write(nil))
				if err == nil {
					defer draft.Close()
					err = errors.Join(draft.Append(t.Context(), content(v.Data)), draft.Publish(t.Context()))
				}
				if c.refusal != "" {
					wantRefusal(t, err, c.refusal)
				} else {
					check(t, err)
					f.want(v)
				}
				for _, stray := range []string{"moved/second", "moved/b/second"} {
					if _, err := os.Lstat(f.at(stray)); err == nil {
						t.Errorf("the file has landed at %s", stray)
					}
				}
			})
		}
	}
}

func TestBatchEndsWithItsDirectory(t *testing.T) {
	for name, change := range map[string]func(f *folder) error{
		"a bare mount point": func(f *folder) error {
			return errors.Join(os.Rename(f.root, filepath.Join(f.TempDir(), "away")), os.Mkdir(f.root, 0o755))
		},
		"another id": func(f *folder) error { return os.WriteFile(f.at(".chunkline/id"), []byte("other\n"), 0o644) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			f.publish(newVersion("a/first", 1, 10))
			check(t, change(f))
			_, err := f.begin(newVersion("a/second", 1, 10))
			wantKind(t, err, storage.Unavailable)
		})
	}
}

func TestDraftIsNotPublishedInADirectoryThatHasMoved(t *testing.T) {
	f, away := newFolder(t), filepath.Join(t.TempDir(), "away")
	draft := f.filled(newVersion("a", 1, 10))
	check(t, errors.Join(os.Rename(f.root, away), os.Mkdir(f.root, 0o755)))
	wantKind(t, draft.Publish(t.Context()), storage.Unavailable)
	if _, err := os.Lstat(filepath.Join(away, "a")); err == nil {
		t.Error("the file has landed in the directory that was moved")
	}
}

func TestOneSyncOfAFolderServesAllWhoWaitForIt(t *testing.T) {
	const files = 16
	var syncs atomic.Int64
	disk := powercut.Mount(t, t.TempDir(), func(s powercut.Sync) bool {
		if s.Name == "shared" {
			syncs.Add(1)
		}
		return true
	})
	f, all := &folder{T: t, Directory: marked(t, disk.Dir), root: disk.Dir}, []version{}
	for i := range files {
		all = append(all, newVersion("shared/"+strings.Repeat("n", i+1), 1, 10))
	}
	f.publishAll(all, nil)
	before, release := syncs.Load(), f.HoldSyncs()
	var stats sync.WaitGroup
	for _, v := range all {
		stats.Go(func() {
			if _, err := f.Stat(t.Context(), v.Path); err != nil {
				t.Error(err)
			}
		})
	}
	release(files)
	if stats.Wait(); syncs.Load() != before+1 {
		t.Errorf("the folder was synced %d times for %d files", syncs.Load()-before, files)
	}
	check(t, disk.Unmount()) // nothing is left open
}

func TestCostGrowsNoFasterThanDepth(t *testing.T) {
	lookups := func(depth int) int64 {
		disk := powercut.Mount(t, t.TempDir(), nil)
		f, path := &folder{T: t, Directory: marked(t, disk.Dir), root: disk.Dir}, strings.Repeat("d/", depth)+"file"
		before := disk.Lookups()
		check(t, f.byDraft(withModes(path, 0o644, 0o700)))
		found := f.stat(path)
		must(f.Target(false).Keep(t.Context(), storage.Lease{Epoch: "e"}, path, found, storage.Beside))(t)
		check(t, f.byUpload(newVersion(path, 2, 10)))
		return disk.Lookups() - before
	}
	if shallow, deep := lookups(8), lookups(80); deep > 10*shallow {
		t.Errorf("a file takes %d lookups at 8 levels, and %d at 80", shallow, deep)
	}
}

func TestStatsSyncAFolderOnlyIfItMayHaveChanged(t *testing.T) {
	t.Parallel()
	var syncs atomic.Int64
	disk := powercut.Mount(t, t.TempDir(), func(powercut.Sync) bool { return syncs.Add(1) > 0 })
	f := &folder{T: t, Directory: marked(t, disk.Dir), root: disk.Dir}
	check(t, f.byDraft(newVersion("d/a", 1, 10)))
	statSyncs := func() bool {
		before := syncs.Load()
		f.stat("d/a")
		return syncs.Load() > before
	}
	for deadline, tick := time.After(time.Minute), time.Tick(100*time.Millisecond); statSyncs(); {
		select {
		case <-tick:
		case <-deadline:
			t.Fatal("every stat syncs the folder")
		}
	}
	if check(t, os.WriteFile(f.at("d/other"), nil, 0o644)); !statSyncs() {
		t.Error("a folder that has changed is not synced")
	}
}
