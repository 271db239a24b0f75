package source_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"chunkline/source"
	"chunkline/source/event"
)

// rescan saves waiting for the next scan: a change to the directory itself has the
// watcher visit all that is in it.
func (r *rig) rescan() { r.must(os.Chmod(r.dir, 0o750)) }

// sendMarker drops a file and waits until it is sent. Whatever the watcher had
// found due before has then been sent as well.
func (r *rig) sendMarker() {
	r.Helper()
	r.drop("marker", nil)
	r.await("the marker", func() bool { sent, _ := r.reported(); return slices.Contains(sent, "marker") })
}

// awaitListing waits until the directory holds just these files, hidden ones included.
func (r *rig) awaitListing(want ...string) {
	r.Helper()
	r.await(fmt.Sprintf("the directory to hold %q", want), func() bool {
		var got []string
		err := fs.WalkDir(os.DirFS(r.dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				got = append(got, name)
			}
			return err
		})
		return err == nil && slices.Equal(got, want)
	})
}

func TestMovedFilesAreNotSentWhenTheirDirectoryIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(r *rig, done string){
		"removed": func(r *rig, done string) { r.must(os.RemoveAll(done)) },
		"removed with its parent": func(r *rig, done string) {
			r.must(os.RemoveAll(filepath.Dir(done)))
		},
		"moved away and made again": func(r *rig, done string) {
			r.must(os.Rename(done, filepath.Join(r.TempDir(), "archive")))
			r.must(os.Mkdir(done, 0o755))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newAnswering(t)
			done := r.local("old/done")
			r.watchWith(source.WatchConfig{After: source.Move, MoveTo: done})
			r.drop("a", nil)
			r.tell(0, event.TypePublished, "a", r.sent(1))
			r.awaitListing("old/done/a")

			replace(r.rig, done)
			// Some file systems give this directory the inode number that has become free.
			r.drop("new/b", nil)
			r.tell(0, event.TypePublished, "a", r.sent(2))
			r.awaitListing("old/done/new/b")
			r.rescan()
			r.sendMarker()
			sent, failed := r.reported()
			r.equal("sent", sent, "a", "marker", "new/b")
			r.equal("failed", failed)
		})
	}
}

func TestFileAndDirectoryMayTakeEachOthersName(t *testing.T) {
	r := newAnswering(t)
	r.watchWith(source.WatchConfig{Resends: 1})
	for i, name := range []string{"x", "x/y", "x", "x/y/z", "x"} {
		r.must(os.RemoveAll(r.local("x")))
		r.drop(name, make([]byte, i))
		r.tell(0, event.TypePublished, "a", r.sent(i+1))
		r.must(r.receipt(i + 1).Err)
	}
	r.sendMarker()
	sent, failed := r.reported()
	r.equal("sent", sent, "marker", "x", "x", "x", "x/y", "x/y/z")
	r.equal("failed", failed)
}

func TestFileThatBecomesADirectoryWhileItIsReadIsNoFailure(t *testing.T) {
	r := newRig(t)
	_, _, release := r.stall("x", r.watchAll)
	r.must(os.Remove(r.local("x")))
	data := []byte("content")
	r.drop("x/y", data)
	release()
	r.await("word of the change", func() bool { return r.logged("the file changed") })
	r.awaitSent(1)
	received := r.received()
	r.expect(received["x"], nil)
	r.expect(received["x/y"], data)
	_, failed := r.reported()
	r.equal("failed", failed)
}

func TestFileThatAMovedOneIsInTheWayOfIsNamedAndStays(t *testing.T) {
	r := newAnswering(t)
	r.write("done/x", 10)
	r.write("x/y", 10)
	r.watchWith(source.WatchConfig{After: source.Move, MoveTo: r.local("done")})
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.await("word of the obstacle", func() bool { return r.logged("could not be taken away") && r.logged(r.local("done/x")) })
	r.awaitListing("done/x", "x/y")
}
