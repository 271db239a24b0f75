package system

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestMarkerIsPublishedLastAndFiresOneWebhook(t *testing.T) {
	key := newKey()
	e := newEndpoint(t, []string{key}, func(http.ResponseWriter, string, int) {})
	p := start(t, executing([]string{"--on-published-webhook", e.url, "--webhook-secret", key, "--on-published-match", "_SUCCESS"}))
	dir, files := t.TempDir(), map[string][]byte{"run/large": random(18 << 20), "run/sub/small": random(10), "run/_SUCCESS": {}}
	for path, data := range files {
		writeFile(t, dir, path, data)
	}
	markerIsLast := func(output string) {
		t.Helper()
		if _, after, found := strings.Cut(output, "run/_SUCCESS"); !found || strings.Contains(after, "run/large") || strings.Contains(after, "run/sub") {
			t.Errorf("the marker is not last in:\n%s", output)
		}
	}
	markerIsLast(p.run(0, "send", "--last", "_SUCCESS", "--state-dir", t.TempDir(), dir).Stdout)
	p.told()
	for path, data := range files {
		p.holds(path, data)
		if posts := len(e.times(path)); posts > 1 || (posts == 1) != (path == "run/_SUCCESS") {
			t.Errorf("%s was posted %d times", path, posts)
		}
	}

	// A receiver that joins now finds the whole run in the topic, where the marker is the first to be complete.
	received := t.TempDir()
	_, receiver := p.startReceiver(received)
	p.awaitOutput(receiver, 1, "run/_SUCCESS")
	for path, data := range files {
		fileHolds(t, received, path, data)
	}
	markerIsLast(receiver.Stdout())
}

func TestFailedFileHoldsItsMarker(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, Directory: true})
	dir := t.TempDir()
	writeFile(t, dir, "run/data", random(10))
	writeFile(t, dir, "run/.done", nil)
	must(t, os.MkdirAll(filepath.Join(p.Directory, "run/data/in-the-way"), 0o755))
	mentions(t, p.run(1, "send", "--last", ".done", "--state-dir", t.TempDir(), dir).Stderr, "the marker is held back", "run/data was not published")

	watcher := p.watch(dir, "--last", ".done", "--after", "delete")
	p.awaitOutput(watcher, 1, "the file was not published")
	if _, err := p.Read(p.ctx, "run/.done"); !rig.Absent(err) {
		t.Fatalf("the marker is there before its file (error: %v)", err)
	}
	must(t, os.RemoveAll(filepath.Join(p.Directory, "run/data")))
	p.run(0, "replay", "run/data")
	p.awaitOutput(watcher, 1, "published run/.done")
	p.holds("run/.done", nil)
}
