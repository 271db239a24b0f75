package dir_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"chunkline/deploy/testing/powercut"
	"chunkline/storage"
)

// tree returns small files, some of which share folders, and one that is too large to share a sync.
func tree(n int, generation byte) (files []version) {
	for i := range n {
		files = append(files, newVersion(fmt.Sprintf("top/%d/%d/file-%d", i%3, i%7, i), generation, 100+i))
	}
	return append(files, newVersion("file", generation, 100), newVersion("other/large", generation, storage.SmallFile+1))
}

// publishAll publishes the files side by side, over what is at their paths, and tells of each as a receipt would.
func (f *folder) publishAll(files []version, published func(version)) {
	f.Helper()
	f.token++
	var writing sync.WaitGroup
	for _, v := range files {
		writing.Go(func() {
			old, err := f.Stat(f.Context(), v.Path)
			var draft storage.Draft
			if err == nil {
				draft, err = f.Begin(f.Context(), storage.Lease{Epoch: "e", Token: f.token}, v.Write(old))
			}
			if err == nil {
				defer draft.Close()
				err = errors.Join(draft.Append(f.Context(), content(v.Data)), draft.Publish(f.Context()))
			}
			if err != nil {
				f.Errorf("%s: %v", v.Path, err)
			} else if published != nil {
				published(v)
			}
		})
	}
	writing.Wait()
}

// damageIn returns what is wrong with the image of a disk: each file that was receipted must be there in that or a later
// generation, and each that is there must be all of one that was sent.
func damageIn(t *testing.T, image string, sent, receipted []version) (damage []string) {
	d, holds := unmarked(t, image), map[string]version{}
	for _, v := range sent {
		if data, err := os.ReadFile(filepath.Join(image, v.Path)); err == nil && bytes.Equal(data, v.Data) {
			if o, body, err := d.Open(t.Context(), v.Path); err == nil && body.Close() == nil && o.AsSent() && o.Generation.Compare(v.Generation) == 0 {
				holds[v.Path] = v
			}
		}
	}
	for _, v := range sent {
		if _, err := os.Lstat(filepath.Join(image, v.Path)); err == nil && holds[v.Path].Data == nil {
			damage = append(damage, "partial: "+v.Path)
		}
	}
	for _, v := range receipted {
		if held, ok := holds[v.Path]; !ok || held.Compare(v.Generation) < 0 {
			damage = append(damage, "lost: "+v.Path)
		}
	}
	return damage
}

// damageByPowerCuts publishes and then replaces a tree, and cuts the power after every few receipts.
func damageByPowerCuts(t *testing.T, saves func(powercut.Sync) bool) (damage []string) {
	disk := powercut.Mount(t, t.TempDir(), saves)
	f, older, newer := &folder{T: t, Directory: marked(t, disk.Dir), root: disk.Dir}, tree(24, 1), tree(24, 2)
	uploaded := newVersion("by/upload/file", 1, 100)
	sent := slices.Concat(older, newer, []version{uploaded})
	var mu sync.Mutex
	var receipted []version
	published := func(v version) {
		mu.Lock()
		defer mu.Unlock()
		if receipted = append(receipted, v); len(receipted)%8 != 1 && len(receipted) < len(sent) {
			return
		}
		for _, cut := range []powercut.Cut{powercut.OnlySynced, powercut.AllNames} {
			image := t.TempDir()
			if err := disk.Image(cut, image); err != nil {
				t.Error(err)
			}
			damage = append(damage, damageIn(t, image, sent, receipted)...)
		}
	}
	f.publishAll(older, published)
	f.publishAll(newer, published)
	check(t, f.byUpload(uploaded))
	published(uploaded)
	return damage
}

func TestPowerCutLosesNoPublishedFileAndLeavesNoPartialOne(t *testing.T) {
	if damage := damageByPowerCuts(t, nil); damage != nil {
		t.Errorf("power cuts have left %q", damage)
	}
}

func TestPowerCutShowsEachSyncThatIsLeftOut(t *testing.T) {
	for name, c := range map[string]struct {
		leftOut func(powercut.Sync) bool
		damage  string
	}{
		"of drafts":          {func(s powercut.Sync) bool { return strings.HasSuffix(s.Name, ".part") }, "partial: "},
		"of a file's folder": {func(s powercut.Sync) bool { return s.Name == "6" }, "lost: top/0/6/"},
		"of a folder above":  {func(s powercut.Sync) bool { return s.Name == "top" }, "lost: top/"},
	} {
		t.Run(name, func(t *testing.T) {
			damage := damageByPowerCuts(t, func(s powercut.Sync) bool { return !c.leftOut(s) })
			if !slices.ContainsFunc(damage, func(found string) bool { return strings.HasPrefix(found, c.damage) }) {
				t.Errorf("power cuts have left %q, want %q", damage, c.damage)
			}
		})
	}
}

// A worker may die between making a folder and syncing its name, or between a rename and its sync. A stat of that file counts as its publication.
func TestWhatADeadWorkerLeftUnsyncedIsSyncedBeforeItCounts(t *testing.T) {
	var dead atomic.Bool
	disk := powercut.Mount(t, t.TempDir(), func(s powercut.Sync) bool { return !dead.Load() || !s.IsDir })
	f := &folder{T: t, Directory: marked(t, disk.Dir), root: disk.Dir}
	renamed, beside := newVersion("a/b/renamed", 1, 10), newVersion("c/d/beside", 1, 10)
	dead.Store(true)
	check(t, errors.Join(f.byDraft(renamed), os.MkdirAll(f.at("c/d"), fs.ModePerm)))
	dead.Store(false)

	f.Directory = marked(t, disk.Dir)
	f.want(renamed)
	check(t, f.byDraft(beside))
	image, both := t.TempDir(), []version{renamed, beside}
	check(t, disk.Image(powercut.OnlySynced, image))
	if damage := damageIn(t, image, both, both); damage != nil {
		t.Errorf("a power cut has left %q", damage)
	}
}

// On ext4 many files are synced by one sync of the file system, which FUSE would not pass on. What has reached the
// file behind a loop device is what a power cut would leave.
func TestPowerCutOfExt4(t *testing.T) {
	for _, features := range []string{"has_journal", "^has_journal"} {
		t.Run(features, func(t *testing.T) {
			device, copied := filepath.Join(t.TempDir(), "device"), filepath.Join(t.TempDir(), "copy")
			if out, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", "-O", features, device, "24M").CombinedOutput(); err != nil {
				t.Skipf("no file system can be made here: %v: %s", err, out)
			}
			root, files := mountLoop(t, device), tree(200, 1)
			f := &folder{T: t, Directory: marked(t, root), root: root}
			f.publishAll(files, nil)
			check(t, os.WriteFile(copied, must(os.ReadFile(device))(t), 0o600))
			if out, err := exec.Command("e2fsck", "-fy", copied).CombinedOutput(); err != nil {
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 { // which says that it has repaired something
					t.Fatalf("e2fsck: %v: %s", err, out)
				}
			}
			if damage := damageIn(t, mountLoop(t, copied), files, files); damage != nil {
				t.Errorf("a power cut has left %q", damage)
			}
		})
	}
}

func mountLoop(t *testing.T, device string) (root string) {
	root = t.TempDir()
	if out, err := exec.Command("mount", "-o", "loop", device, root).CombinedOutput(); err != nil {
		t.Skipf("mounting is not permitted here: %v: %s", err, out)
	}
	t.Cleanup(func() { check(t, exec.Command("umount", "--lazy", root).Run()) })
	return root
}
