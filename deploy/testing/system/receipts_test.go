package system

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
)

func (p *pipeline) watch(dir string, flags ...string) *rig.Process {
	p.t.Helper()
	watcher, err := p.StartSender("watcher", "watch", rig.Override([]string{dir, "--min-age", "100ms"}, flags)...)
	must(p.t, err)
	return watcher
}

// awaitOutput waits until a process has printed or logged a text so many times.
func (p *pipeline) awaitOutput(process *rig.Process, times int, text string) {
	p.t.Helper()
	p.await(fmt.Sprintf("%d of %q", times, text), func() error {
		if output := process.Stdout() + process.Stderr(); strings.Count(output, text) < times {
			return errors.New(output)
		}
		return nil
	})
}

func (p *pipeline) awaitTaken(dir, name string) {
	p.t.Helper()
	p.await(name+" to be taken away", func() error {
		// A file that the watcher holds under another name may yet be put back.
		for _, pattern := range []string{name, filepath.Join(filepath.Dir(name), ".chunkline-*"), name} {
			if found, err := filepath.Glob(filepath.Join(dir, pattern)); err != nil || len(found) > 0 {
				return errors.Join(fmt.Errorf("found %q", found), err)
			}
		}
		return nil
	})
}

// replaceFile writes a file the way a careful program does.
func replaceFile(t *testing.T, dir, name string, data []byte) {
	t.Helper()
	writeFile(t, dir, name+".tmp", data)
	must(t, os.Rename(filepath.Join(dir, name+".tmp"), filepath.Join(dir, name)))
}

func fileHolds(t *testing.T, dir, name string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("local file %q: got %d bytes that are not the %d written (error: %v)", name, len(got), len(want), err)
	}
}

func TestReceiptsDecideTheStatusOfSend(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	dir, data := t.TempDir(), random(2<<20)
	writeFile(t, dir, "good", data)
	mentions(t, p.run(0, "send", "--wait", dir).Stdout, "published good", "total: ")
	p.holds("good", data)

	writeFile(t, dir, "refused", random(100))
	p.forbid("refused")
	stop := p.keepWriting()
	result := p.run(1, "send", "--wait", dir)
	stop()
	mentions(t, result.Stdout, "published good")
	mentions(t, result.Stderr, filepath.Join(dir, "refused"), "the store refuses", "1 of 2 files not published")

	// The time must run out after the file is sent, however long that takes on this machine.
	for timeout := time.Second; ; timeout *= 2 {
		result = p.run(1, "send", "-v", "--wait-for", "nobody", "--timeout", timeout.String(), filepath.Join(dir, "good"))
		mentions(t, result.Stderr, filepath.Join(dir, "good"), "timed out after "+timeout.String(), "1 of 1 files")
		if strings.Contains(result.Stdout, "sent good") {
			break
		}
	}
	mentions(t, result.Stderr, "group nobody")
}

func TestReceiptOfAReplacedFileDoesNotDeleteItsSuccessor(t *testing.T) {
	p := start(t, rig.Config{})
	dir, old, successor := t.TempDir(), random(100), random(100)
	writeFile(t, dir, "file", old)
	watcher := p.watch(dir, "--after", "delete")
	p.awaitOutput(watcher, 1, "sent file")
	must(t, watcher.Stop(stopLimit))

	// This watcher will not send the successor within the test, and gets the old file's receipt.
	replaceFile(t, dir, "file", successor)
	watcher = p.watch(dir, "--after", "delete", "--min-age", "1h")
	p.awaitOutput(watcher, 1, "watching")
	fileHolds(t, dir, "file", successor)
	p.addWorker()
	p.awaitOutput(watcher, 1, "published file")
	must(t, watcher.Stop(stopLimit))
	p.holds("file", old)
	fileHolds(t, dir, "file", successor)

	p.watch(dir, "--after", "delete")
	p.awaitTaken(dir, "file")
	p.holds("file", successor)
}

func TestReceiptsDeleteOnlyWhatIsAtTheDestination(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	dir, content := t.TempDir(), map[string][]byte{}
	p.forbid("refused")
	refused := random(100)
	writeFile(t, dir, "refused", refused)
	watcher := p.watch(dir, "--after", "delete", "--min-age", "0s")
	stop := p.keepWriting()
	p.awaitOutput(watcher, 1, "not published")
	stop()

	// Files are replaced while receipts come in and the watcher is killed. Whenever one is gone,
	// the last version written must be at the destination.
	for round := range 12 {
		for i := range 5 {
			name := fmt.Sprint("file-", i)
			if _, err := os.Lstat(filepath.Join(dir, name)); round > 0 && (err != nil || i == round%5) {
				p.awaitTaken(dir, name)
				p.holds(name, content[name])
			}
			content[name] = random(1000)
			replaceFile(t, dir, name, content[name])
		}
		if round%5 == 3 {
			watcher.Kill()
			watcher = p.watch(dir, "--after", "delete", "--min-age", "0s")
		}
	}
	for name, data := range content {
		p.awaitTaken(dir, name)
		p.holds(name, data)
	}
	fileHolds(t, dir, "refused", refused)

	p.clearFaults()
	p.run(0, "replay", "refused")
	p.awaitTaken(dir, "refused")
	p.holds("refused", refused)
}

func TestReceiptThatCameWhileTheWatcherWasDown(t *testing.T) {
	p := start(t, rig.Config{ProxyStore: true})
	dir, data := t.TempDir(), random(3<<20)
	done := filepath.Join(dir, "done")
	writeFile(t, dir, "sub/file", data)
	watcher := p.watch(dir, "--after", "move", "--move-to", done)
	p.awaitOutput(watcher, 1, "sent sub/file")
	watcher.Kill()
	p.addWorker()
	sent := p.arrivesAt("sub/file", data)
	p.told()

	p.watch(dir, "--after", "move", "--move-to", done)
	p.awaitTaken(dir, "sub/file")
	writeFile(t, dir, "later", nil)
	p.awaitTaken(dir, "later")
	fileHolds(t, done, "sub/file", data)
	p.written("sub/file", 1)
	if files, err := p.Files(p.ctx); err != nil || len(files) != 2 || files[1].ID != sent.ID {
		t.Errorf("want the same generation and nothing from the moved files, got %+v (error: %v)", files, err)
	}
}

func TestLossOfAChunkMakesTheWatcherResend(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Partitions: 1})
	p.deliver(small("before"))
	p.caughtUp()
	p.scale(0)
	dir, data := t.TempDir(), random(3000)
	writeFile(t, dir, "file", data)
	watcher := p.watch(dir, "--after", "delete", "--chunk-size", "1000")
	p.awaitOutput(watcher, 1, "sent file")
	p.deleteRecords(0, p.committed(0)+2) // a heartbeat may come first
	p.addWorker()

	p.awaitTaken(dir, "file")
	p.holds("file", data)
	mentions(t, watcher.Stdout(), "sent file again to "+p.Group)
}
