//go:build unix

package dir

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/storagetest"
)

func openForMirrors(t *testing.T) (d *Directory, dir string) {
	dir = t.TempDir()
	d = storagetest.Must(Open("file://" + dir))(t)
	storagetest.Must(d.Setup(t.Context()))(t)
	return d, dir
}

func beginShape(t *testing.T, d *Directory) storage.Shape {
	shape := storagetest.Must(d.Target(true).(storage.Shaper).Shape(t.Context(), storage.Lease{Epoch: "e", Token: 1}, chunk.ManifestPath("app")))(t)
	t.Cleanup(shape.Close)
	return shape
}

func TestARevokedShapeChangesNothing(t *testing.T) {
	d, dir := openForMirrors(t)
	shape := beginShape(t, d)
	storagetest.Check(t, shape.Make(storage.Entry{Path: "app/link", Mode: fs.ModeSymlink, Target: "one"}))
	// The name of a claim is a stored format.
	storagetest.Must(os.Stat(filepath.Join(dir, ".chunkline/claims", chunk.MirrorID("app"), storage.PathKey("app/link")[:2], storage.PathKey("app/link"))))(t)

	target := d.Target(true)
	for _, name := range storagetest.Must(target.Drafts(t.Context(), chunk.ManifestPath("app")))(t) {
		storagetest.Check(t, target.Revoke(t.Context(), name))
	}
	_, removeErr := shape.Remove("app/link")
	makeErr := shape.Make(storage.Entry{Path: "app/link", Mode: fs.ModeSymlink, Target: "two"})
	if to, _ := os.Readlink(filepath.Join(dir, "app/link")); removeErr == nil || makeErr == nil || to != "one" {
		t.Errorf("the link leads to %q after %v and %v", to, removeErr, makeErr)
	}
}

func TestAShapeFollowsNoLink(t *testing.T) {
	d, dir := openForMirrors(t)
	shape := beginShape(t, d)
	storagetest.Check(t, os.MkdirAll(filepath.Join(dir, "other/empty"), 0o755))
	storagetest.Check(t, shape.Make(storage.Entry{Path: "app/link", Mode: fs.ModeSymlink, Target: "../other"}))

	storagetest.WantKind(t, shape.Make(storage.Entry{Path: "app/link/new", Mode: fs.ModeDir}), storage.Refused)
	storagetest.WantKind(t, shape.Make(storage.Entry{Path: "app/link", Mode: fs.ModeDir}), storage.Refused)
	storagetest.WantKind(t, shape.Adjust(storage.Entry{Path: "app/link/empty", Mode: fs.ModeDir | 0o777}, false), storage.Refused)
	storagetest.Check(t, shape.Adjust(storage.Entry{Path: "app/link", Mode: fs.ModeDir | 0o777}, false))
	storagetest.Must(shape.Remove("app/link/empty"))(t)
	for _, name := range []string{"other", "other/empty"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() == 0o777 {
			t.Errorf("%s was changed (%v)", name, err)
		}
	}
}

func TestASnapshotTakesOnlyTheListedGeneration(t *testing.T) {
	d, dir := openForMirrors(t)
	if _, err := d.Snapshots(filepath.Join(dir, "inside")); err == nil || !strings.Contains(err.Error(), "within each other") {
		t.Errorf("snapshots within the destination: got %v", err)
	}
	folder, listed, newer := t.TempDir(), storagetest.NewVersion("a/b/file", 1, 10), storagetest.NewVersion("a/b/file", 2, 10)
	draft := storagetest.Must(d.Target(true).Begin(t.Context(), storage.Lease{Epoch: "e", Token: 1}, newer.Write(nil)))(t)
	defer draft.Close()
	storagetest.Check(t, draft.Append(t.Context(), storagetest.Content(newer.Data)))
	storagetest.Check(t, draft.Publish(t.Context()))

	snapshots := storagetest.Must(d.Snapshots(folder))(t)
	snapshot := storagetest.Must(snapshots.Begin("a/b", newer.Created, false))(t)
	defer snapshot.Close()
	storagetest.Check(t, snapshot.Add(t.Context(), storage.Entry{Path: ".", Mode: fs.ModeDir | 0o755}, chunk.Generation{}))
	storagetest.WantKind(t, snapshot.Add(t.Context(), storage.Entry{Path: "file"}, listed.Generation), storage.Changed)
	storagetest.Check(t, snapshot.Add(t.Context(), storage.Entry{Path: "file"}, newer.Generation))
	storagetest.Check(t, snapshot.Switch())
	if got := storagetest.Must(os.ReadFile(filepath.Join(folder, "a%2Fb/current/file")))(t); string(got) != string(newer.Data) {
		t.Errorf("the snapshot has %q", got)
	}
	if again, err := snapshots.Begin("a/b", newer.Created, false); again != nil || err != nil {
		t.Errorf("the current snapshot is made again (%v)", err)
	}
}
