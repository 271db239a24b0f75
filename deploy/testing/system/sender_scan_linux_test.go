package system

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
)

func TestSenderWatchesManyFiles(t *testing.T) {
	p, full := sizedPipeline(t, rig.Config{})
	folders, each, flags := 4, 300, []string{"--min-age", "100ms"}
	if full {
		folders, each, flags = 200, 1000, nil
	}
	root, content := t.TempDir(), random(100)
	var dirs []string
	for i := range folders {
		dirs = append(dirs, filepath.Join(root, fmt.Sprintf("%03d", i)))
		must(t, os.Mkdir(dirs[i], 0o755))
		for j := range each {
			must(t, os.WriteFile(filepath.Join(dirs[i], fmt.Sprintf("%04d", j)), content, 0o644))
		}
	}
	// No worker runs, and a watcher that read receipts would ask for them all after its restart.
	flags = append(flags, "--resends", "0", root)
	began := time.Now()
	watcher, err := p.StartSender("watcher", "watch", flags...)
	must(t, err)
	p.awaitRecordCount(watcher, 1)
	first := time.Since(began)
	p.awaitOutput(watcher, folders*each, "sent ")
	t.Logf("of %d files the first was in Kafka after %s, and all after %s", folders*each, first.Round(100*time.Millisecond), time.Since(began).Round(time.Second))

	p.scanOpensNoFile(dirs, func() {
		if !full { // which waits for the periodic scan
			must(t, os.Chmod(root, 0o750))
		}
	})
	p.logPeak("the first run", watcher)
	must(t, watcher.Stop(stopLimit))
	p.scanOpensNoFile(dirs, func() {
		watcher, err = p.StartSender("watcher", "watch", flags...)
		must(t, err)
	})
	p.logPeak("a restart", watcher)
	if got := p.recordCount(); got != int64(folders*each) {
		t.Errorf("%d records for %d files", got, folders*each)
	}
}

func (p *pipeline) logPeak(when string, process *rig.Process) {
	peak, err := process.PeakMemory()
	must(p.t, err)
	p.t.Logf("peak memory in %s: %d MiB", when, peak>>20)
}

// scanOpensNoFile has the kernel tell what is opened until every directory has been.
func (p *pipeline) scanOpensNoFile(dirs []string, prompt func()) {
	p.t.Helper()
	fd, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	must(p.t, err)
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	deadline, _ := p.ctx.Deadline()
	must(p.t, events.SetReadDeadline(deadline))
	unseen := map[uint32]bool{}
	for _, dir := range dirs {
		watch, err := syscall.InotifyAddWatch(fd, dir, syscall.IN_OPEN)
		must(p.t, err)
		unseen[uint32(watch)] = true
	}
	prompt()
	for buf := make([]byte, 64<<10); len(unseen) > 0; {
		n, err := events.Read(buf)
		must(p.t, err)
		for rest := buf[:n]; len(rest) > 0; {
			watch, mask, length := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:]), binary.NativeEndian.Uint32(rest[12:])
			name := rest[syscall.SizeofInotifyEvent:][:length]
			if mask&syscall.IN_ISDIR == 0 {
				p.t.Fatalf("an idle watcher opened %q", name)
			}
			delete(unseen, watch)
			rest = rest[syscall.SizeofInotifyEvent+length:]
		}
	}
}
