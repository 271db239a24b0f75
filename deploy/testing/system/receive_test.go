package system

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
	"chunkline/source/event"
)

func TestReceiveAndWatchNeedOnlyKafka(t *testing.T) {
	p := start(t, rig.Config{})
	outgoing, incoming := t.TempDir(), filepath.Join(t.TempDir(), "incoming")
	files := map[string][]byte{"empty": {}, "a/small": random(100), "large": random(18 << 20)}
	for path, data := range files {
		writeFile(t, outgoing, path, data)
	}
	p.plain("watch", outgoing, "--min-age", "100ms", "--after", "delete")
	first := p.plain("receive", incoming)
	for path, data := range files {
		p.awaitTaken(outgoing, path)
		fileHolds(t, incoming, path, data)
		p.awaitOutput(first, 1, "received "+path+" (")
	}
	if lines := strings.Count(first.Stdout(), "\n"); lines != len(files) {
		t.Errorf("want a line for each file:\n%s", first.Stdout())
	}
	p.exits(p.plain("receive", incoming), "the state directory", "in use by another receiver")
	p.exits(p.plain("receive", incoming, "--state-dir", t.TempDir()), "the directory "+incoming+" is in use by another receiver")
	if ports := listeningPorts(t, first); len(ports) > 0 {
		t.Errorf("it listens on %q", ports)
	}

	// It finds its default state directory again, and so does not bring back what was taken.
	must(t, first.Stop(stopLimit))
	must(t, os.Remove(filepath.Join(incoming, "a/small")))
	second := p.plain("receive", incoming)
	more := t.TempDir()
	writeFile(t, more, "later", []byte("awaited"))
	mentions(t, p.run(0, "send", "--wait", filepath.Join(more, "later")).Stdout, "published later")
	fileHolds(t, incoming, "later", []byte("awaited"))
	must(t, second.Stop(stopLimit))
	if got := second.Stdout(); !strings.HasPrefix(got, "received later (") || strings.Count(got, "\n") != 1 {
		t.Errorf("after the restart it printed:\n%s", got)
	}
}

func TestReceiveIntoABucketAndListen(t *testing.T) {
	r := newReceiver(t, rig.Config{})
	r.start()
	r.deliver(small("little"), large("big"))
	r.quiet()
	r.awaitMetric(r.server, "chunkline_worker_ready", "", 1)
	r.awaitMetric(r.server, "chunkline_workers", "", 1)
	status, page, err := r.server.Get(r.ctx, "/")
	if mentions(t, page, "<html"); err != nil || status != http.StatusOK {
		t.Errorf("the page has status %d (error: %v)", status, err)
	}
	r.awaitAnswer(r.dest, "status")
	r.run(0, "verify", "big")
	mentions(t, r.run(1, "worker").Stderr, "takes no other workers")
	mentions(t, r.run(1, "pipeline", "set", "--dest", r.dest+"/elsewhere").Stderr, "its own flags set its pipeline")

	f := small("taken")
	r.deliver(f)
	r.remove(f)
	r.run(0, "replay", f.Path)
	r.returns(f)
	if ports := listeningPorts(t, r.process); len(ports) != 1 {
		t.Errorf("it listens on %q, want one port", ports)
	}
}

func TestReceiverWithoutKafkaSaysSo(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	r.spawn("--brokers", "127.0.0.1:1")
	r.awaitReadiness(r.server, http.StatusServiceUnavailable, "waiting for Kafka")
	r.awaitProblem("the receiver is not ready: waiting for Kafka")
}

func TestReceiversTakeWhatTheirFiltersAdmit(t *testing.T) {
	p := start(t, rig.Config{})
	berlin, tokyo, outgoing := t.TempDir(), t.TempDir(), t.TempDir()
	both := p.Group + "-berlin," + p.Group + "-tokyo"
	filtered := p.plain("receive", berlin, "--group", p.Group+"-berlin", "--include", "*.pdf", "--exclude", "private/")
	events := p.follow(p.eventsTopic())
	files := map[string][]byte{"a.pdf": random(100), "b.txt": random(3 << 20), "private/c.pdf": random(100)}
	for path, data := range files {
		writeFile(t, outgoing, path, data)
	}
	writeFile(t, outgoing, "unwanted.log", []byte("for neither"))
	watcher := p.plain("watch", outgoing, "--min-age", "100ms", "--after", "delete", "--wait-for", both)
	p.awaitOutput(filtered, 1, "received a.pdf")
	for _, path := range []string{"b.txt", "private/c.pdf"} {
		p.awaitOutput(filtered, 1, "skipped "+path)
		if e := p.awaitEvents(events, 1, event.TypeSkipped, path)[0]; e.Source != "chunkline/"+p.Group+"-berlin" || e.Data.URL != "" {
			t.Errorf("got %+v", e)
		}
	}
	for path, data := range files {
		fileHolds(t, outgoing, path, data) // the other site has not answered
	}

	p.plain("receive", tokyo, "--group", p.Group+"-tokyo", "--exclude", "*.log")
	for path, data := range files {
		p.awaitTaken(outgoing, path)
		fileHolds(t, tokyo, path, data)
	}
	p.awaitOutput(watcher, 1, "left out by groups")
	fileHolds(t, outgoing, "unwanted.log", []byte("for neither"))

	more := t.TempDir()
	writeFile(t, more, "d.pdf", []byte("for both"))
	writeFile(t, more, "e.log", []byte("for neither"))
	mentions(t, p.run(0, "send", "--wait-for", both, filepath.Join(more, "d.pdf")).Stdout, "published d.pdf")
	fileHolds(t, berlin, "d.pdf", []byte("for both"))
	fileHolds(t, tokyo, "d.pdf", []byte("for both"))
	if result := p.run(1, "send", "--wait-for", both, filepath.Join(more, "e.log")); strings.Contains(result.Stdout, "published") {
		t.Errorf("a file that nobody took is reported as delivered:\n%s", result.Stdout)
	}
	if names, err := filepath.Glob(filepath.Join(berlin, "[^.]*")); len(names) != 2 {
		t.Errorf("the site with the filter has %q (error: %v)", names, err)
	}
}

func TestWorkersStageInADirectory(t *testing.T) {
	staging := t.TempDir()
	unused, err := services.FreeAddr()
	must(t, err)
	p := start(t, rig.Config{Workers: 2, Directory: true, WorkerFlags: []string{"--staging", "file://" + staging, "--s3-endpoint", "http://" + unused}})
	f := striped("shared", partitions+1)
	p.stage(stripe(f, 0), stripe(f, 1), stripe(f, 2))
	p.reaches(f, api.Receiving)
	segments := func() []string {
		names, err := filepath.Glob(filepath.Join(staging, "*", "s1.*"))
		must(t, err)
		return names
	}
	if names := segments(); len(names) < 2 {
		t.Fatalf("staging holds %q, want segments of both workers", names)
	}
	p.produce(stripe(f, 3))
	p.arrives(f)
	p.await("staging to be empty", func() error {
		if names := segments(); len(names) > 0 {
			return fmt.Errorf("it holds %q", names)
		}
		return nil
	})
}
