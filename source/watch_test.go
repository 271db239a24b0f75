package source_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

const quiet = 100 * time.Millisecond

func (r *rig) watchAll() job { return r.watch(quiet) }

// drop writes a file the way a careful program does.
func (r *rig) drop(name string, data []byte) {
	r.must(os.MkdirAll(filepath.Dir(r.local(name)), 0o755))
	r.must(os.WriteFile(r.local(name+".tmp"), data, 0o600))
	r.must(os.Rename(r.local(name+".tmp"), r.local(name)))
}

func TestWatchSendsWhatAppears(t *testing.T) {
	r := newRig(t)
	r.cfg.StateDir = r.local("state")
	for _, name := range []string{".hidden", ".git/config", "a.tmp", "sub/b.PART"} {
		r.write(name, 10)
	}
	early := r.write("sub/early", 10)
	watcher := r.watchAll()
	r.awaitSent(1)

	r.write(".incoming/deep/late", 0)
	r.must(os.Rename(r.local(".incoming"), r.local("new")))
	r.awaitSent(2)
	for i, content := range []string{"A", "B", "A"} {
		r.drop("x", []byte(content))
		r.awaitSent(3 + i)
	}
	r.must(watcher.stop())

	sent, _ := r.reported()
	r.equal("sent", sent, "new/deep/late", "sub/early", "x", "x", "x")
	received := r.received()
	r.expect(received["sub/early"], early)
	r.expect(received["new/deep/late"], []byte{})
	r.expect(received["x"], []byte("A"), []byte("B"), []byte("A"))
}

func TestRestartedWatchSendsOnlyWhatChanged(t *testing.T) {
	r := newRig(t)
	r.cfg.Prefix = "p"
	same, before := r.write("a-same", 10), r.write("rewritten", 10)
	first := r.watchAll()
	r.awaitSent(2)
	r.mentions(r.watchAll().wait(), "another watcher", r.cfg.StateDir)
	r.must(first.stop())

	after, added := r.rewrite("rewritten"), r.write("z-added", 10)
	second := r.watchAll()
	r.awaitSent(4)
	r.must(second.stop())
	received := r.received()
	r.expect(received["p/a-same"], same)
	r.expect(received["p/rewritten"], before, after)
	r.expect(received["p/z-added"], added)
}

func TestRestartedWatchResumes(t *testing.T) {
	r := newRig(t)
	data, first, release := r.stall("f", r.watchAll)
	r.must(first.stop())
	release()
	r.watch(time.Hour) // the file has been seen quiet already
	r.awaitSent(1)
	r.expect(r.received()["f"], data)
}

func TestRestartedWatchCancelsWhatWasRemoved(t *testing.T) {
	r := newRig(t)
	_, first, release := r.stall("f", r.watchAll)
	r.must(first.stop())
	release()
	r.must(os.Remove(r.local("f")))
	r.watchAll()
	r.await("word of the change", func() bool { return r.logged("the file changed") })
	r.expect(r.received()["f"], nil)
}

func TestWatchSendsAChangedFileAfresh(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"appended":    func(r *rig) { r.must(os.Truncate(r.local("f"), 5<<20)) },
		"truncated":   func(r *rig) { r.must(os.Truncate(r.local("f"), 10)) },
		"overwritten": func(r *rig) { r.rewrite("f") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			_, _, release := r.stall("f", r.watchAll)
			change(r)
			release()
			r.awaitSent(1)
			data, err := os.ReadFile(r.local("f"))
			r.must(err)
			r.expect(r.received()["f"], nil, data)
			_, failed := r.reported()
			r.equal("failed", failed)
		})
	}
}

func TestWatchCarriesOnWithANewTopic(t *testing.T) {
	r := newRig(t)
	data, _, release := r.stall("f", r.watchAll)
	r.recreateTopic("50000")
	release()
	r.awaitSent(1)
	r.expect(r.received()["f"], nil, data)

	r.recreateTopic("50000")
	r.drop("later", []byte("while idle"))
	r.awaitSent(3)
	r.expect(r.received()["later"], []byte("while idle"))
}
