package system

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
)

func (p *pipeline) stat(path string) fs.FileInfo {
	p.t.Helper()
	info, err := os.Lstat(filepath.Join(p.Directory, path))
	must(p.t, err)
	return info
}

func (p *pipeline) drafts() []string {
	p.t.Helper()
	drafts, err := p.Drafts()
	must(p.t, err)
	return drafts
}

func TestDirectoryGetsFilesAsTheyWere(t *testing.T) {
	p := start(t, rig.Config{Workers: 2, Directory: true})
	inbox, modified := t.TempDir(), time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)
	files := map[string][]byte{"empty": {}, "bin/tool": random(100), "a/b/c/large": random(20 << 20)}
	for path, data := range files {
		writeFile(t, inbox, path, data)
		must(t, os.Chmod(filepath.Join(inbox, path), fs.ModeSetuid|0o750))
		must(t, os.Chtimes(filepath.Join(inbox, path), modified, modified))
	}
	must(t, p.Send(p.ctx, inbox))
	for path, data := range files {
		if url := p.arrivesAt(path, data).URL; url != "file://"+p.Directory+"/"+path {
			t.Errorf("%s is said to be at %s", path, url)
		}
		if info := p.stat(path); info.Mode() != 0o750 || !info.ModTime().Equal(modified) {
			t.Errorf("%s has %v and %v", path, info.Mode(), info.ModTime())
		}
	}

	must(t, os.Remove(filepath.Join(p.Directory, "bin/tool")))
	p.run(0, "replay", "bin/tool")
	p.await("the file to be restored", func() error { _, err := p.Read(p.ctx, "bin/tool"); return err })
	p.holds("bin/tool", files["bin/tool"])
	p.quiet()
	mentions(t, p.run(0, "doctor").Stdout, "may be written to")
}

func TestDirectoryFailsOnlyThePathThatIsBlocked(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Directory: true})
	file, nested, outside := small("a"), small("b/c"), t.TempDir()
	p.deliver(file, nested)
	must(t, os.Symlink(outside, filepath.Join(p.Directory, "link")))
	underFile, overFolder, throughLink := small("a/x"), small("b"), small("link/x")
	p.produce(underFile.All(0), overFolder.All(0), throughLink.All(0))
	p.deliver(small("b/d"))
	p.fails(underFile, `the file "a" is in the way`)
	p.fails(overFolder, `the directory "b" is in the way`)
	p.fails(throughLink, `the link "link" is in the way`)
	p.arrives(file, nested)
	must(t, os.Remove(outside)) // which must be empty
	p.quiet()

	must(t, os.Remove(filepath.Join(p.Directory, "a")))
	p.run(0, "replay", underFile.Path)
	p.arrives(underFile)
}

func TestDirectoryFencesAFrozenWorker(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Partitions: 1, Directory: true, ProxyStore: true})
	stale, first := p.Workers()[0], small("report")
	// It has leave to write by the time that it reads the staged chunks, and
	// finds them all waiting when it wakes.
	p.stage(first.Records(0, 0, 1))
	gate, reads := faults.NewGate(), 0
	p.disturb(faults.Hold(gate), func(r faults.Request) bool {
		if r.Op == faults.OpGet {
			reads++
		}
		return r.Op == faults.OpGet && reads == 2
	})
	p.produce(first.Records(0, 2))
	p.awaitHeld(gate)
	must(t, stale.Freeze())
	p.release(gate)
	if drafts := p.drafts(); len(drafts) != 1 {
		t.Fatalf("the frozen worker has the drafts %q", drafts)
	}
	p.absent(first)

	p.addWorker()
	second := small(first.Path)
	p.deliver(second)
	if drafts := p.drafts(); len(drafts) > 0 {
		t.Errorf("the frozen worker can still rename %q", drafts)
	}
	published := p.stat(second.Path)
	must(t, stale.Thaw())
	p.scale(2)
	must(t, stale.Stop(stopLimit))
	p.quiet()
	p.arrives(second)
	if !os.SameFile(published, p.stat(second.Path)) {
		t.Error("the file was written again")
	}
}

func TestDirectoryKeepsGenerationsWhenTheLedgerIsLost(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Partitions: 1, Directory: true})
	older, newer, same := small("a"), small("a"), small("b")
	p.produce(newer.All(0), same.All(0))
	p.arrives(newer, same)
	p.finished()
	published := p.stat(same.Path)

	p.wipe(p.Coordinators[0])
	p.produce(older.All(0), same.All(0))
	p.reaches(older, api.Superseded)
	p.holds(newer.Path, newer.Data)
	p.arrives(same)
	if !os.SameFile(published, p.stat(same.Path)) {
		t.Error("the file was written again")
	}
}

func TestWorkerWithAnotherDirectoryIsRefused(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Directory: true})
	first, away, f := p.Workers()[0], p.Directory+".away", small("a")
	must(t, os.Rename(p.Directory, away))
	mentions(t, p.run(1, "worker").Stderr, "--dest", "no such file or directory")
	must(t, os.Mkdir(p.Directory, 0o755)) // a mount point with nothing mounted
	mentions(t, p.run(1, "worker").Stderr, "does not see the same directory")

	p.produce(f.All(0))
	p.awaitReadiness(first.Server, http.StatusServiceUnavailable, "is its file system mounted?")
	p.absent(f)
	must(t, os.RemoveAll(p.Directory))
	must(t, os.Rename(away, p.Directory))
	p.arrives(f)

	// Replaced on purpose, while a worker of the old one still runs.
	must(t, os.RemoveAll(filepath.Join(p.Directory, ".chunkline")))
	p.run(0, "pipeline", "set", "--dest", "file://"+p.Directory+"/")
	mentions(t, p.run(1, "worker").Stderr, "--new-directory")
	p.run(0, "pipeline", "set", "--new-directory")
	p.addWorker()
	p.deliver(small("b"))
	p.awaitReadiness(first.Server, http.StatusServiceUnavailable, "is its file system mounted?")
	must(t, first.Stop(stopLimit))
}

// The ledger plans 32 stripes at a time.
func TestDirectoryMergesInPagesAndBoundedMemory(t *testing.T) {
	const budget, stripes = 32 << 20, 34
	p := start(t, rig.Config{Workers: 1, Directory: true, WorkerFlags: []string{"--memory", "32MiB"}})
	f := striped("large", stripes)
	for number := range stripes {
		p.produce(stripe(f, number))
	}
	p.arrives(f)
	p.quiet()
	peak, err := p.Workers()[0].PeakMemory()
	must(t, err)
	if t.Logf("%d MiB passed through a worker of %d MiB", len(f.Data)>>20, peak>>20); peak > budget+128<<20 && !rig.Racing() {
		t.Error("that is too much")
	}
}
