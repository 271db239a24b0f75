package system

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/event"
)

func TestAClusterTakesWhatItsFilterAdmits(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 1, Workers: 2, Directory: true, WorkerFlags: []string{"--include", "*.pdf", "--exclude", "private/"}})
	events, dir := p.follow(p.eventsTopic()), t.TempDir()
	for _, name := range []string{"a.pdf", "b.txt", "private/c.pdf"} {
		writeFile(t, dir, name, []byte(name))
	}
	p.mirror(0, dir) // whose manifest is applied without the files that are left out
	fileHolds(t, p.Directory, "app/a.pdf", []byte("a.pdf"))
	for _, path := range []string{"app/b.txt", "app/private/c.pdf"} {
		mentions(t, p.awaitEvents(events, 1, event.TypeSkipped, path)[0].Data.Reason, "the cluster's --include")
		if _, err := os.Stat(filepath.Join(p.Directory, path)); err == nil {
			t.Errorf("%s was published", path)
		}
	}
	p.awaitAnswer(`"*.pdf"`, "sites", "--json")
	mentions(t, p.run(1, "worker", "--include", "*.txt").Stderr, `--include is "*.txt" here and "*.pdf" in the cluster`, `--exclude is "" here`)

	// A file of which half has come is cancelled once the filter leaves it out, and the mirror is compared again.
	half := small("half.pdf")
	p.produce(half.All(0)[:1])
	p.awaitStatus("the half file", func(s api.Status) bool { return s.Files.Receiving == 1 })
	workers := p.Workers()
	mentions(t, p.run(0, "pipeline", "set", "--include", "*.txt").Stdout, "--include *.txt")
	for _, old := range workers {
		p.exits(old.Process, `--include is "*.pdf" here`)
	}
	worker, err := p.Command("worker", "--include", "*.txt")
	must(t, err)
	p.awaitStatus("the half file to be cancelled", func(s api.Status) bool { return s.Files.Receiving == 0 && s.Files.Failed == 1 })
	p.awaitStatus("the mirror to lack what the filter now takes", func(s api.Status) bool {
		return len(s.Mirrors) == 1 && slices.Equal(s.Mirrors[0].Include, []string{"*.txt"})
	})
	p.await("the roster to have the new filter, and to say what the site lacks", func() error {
		sites, err := p.Run(p.ctx, "sites", "--json")
		if err == nil && (!strings.Contains(sites.Stdout, `"*.txt"`) || !strings.Contains(sites.Stderr, "lacks 1 of its files")) {
			return fmt.Errorf("got %s%s", sites.Stdout, sites.Stderr)
		}
		return err
	})
	p.await("the sender to hear what the site lacks", func() error {
		p.mirror(0, dir)
		_, err := os.Stat(filepath.Join(p.Directory, "app/b.txt"))
		return err
	})
	fileHolds(t, p.Directory, "app/b.txt", []byte("b.txt"))
	must(t, worker.Stop(stopLimit))
	if p.run(0, "pipeline", "set", "--no-filter"); p.status().Pipeline.Filter != nil {
		t.Error("--no-filter has left a filter")
	}
}

func TestListedExecutorsRunForTheirOwnMatches(t *testing.T) {
	key, dir := newKey(), t.TempDir()
	hook := newEndpoint(t, []string{key}, func(http.ResponseWriter, string, int) {})
	writeFile(t, dir, "worker.yaml", fmt.Appendf(nil, `executors:
  - name: thumbnails
    match: ["*.jpg", "*.png"]
    exec: /bin/sh -c 'echo "$CHUNKLINE_FILE_PATH" >>%s/thumbnails'
  - name: billing
    match: invoices/
    webhook: %s
    webhook-secret: %s
  - name: broken
    match: "*.bad"
    exec: /bin/sh -c 'echo out of order >&2; exit 1'
`, dir, hook.url, key))
	p := start(t, executing([]string{"--config", filepath.Join(dir, "worker.yaml")}))
	p.deliver(small("a.jpg"), small("invoices/b.pdf"), small("c.txt"))
	p.told()
	fileHolds(t, dir, "thumbnails", []byte("a.jpg\n"))
	for path, want := range map[string]int{"a.jpg": 0, "invoices/b.pdf": 1, "c.txt": 0} {
		if posts := len(hook.times(path)); posts != want {
			t.Errorf("%s was posted %d times, want %d", path, posts, want)
		}
	}
	p.deliver(small("d.bad"))
	p.awaitAnswer("out of order", "executors", "list")
	mentions(t, p.run(1, "worker").Stderr, `the list of executors is "" here and "billing,broken,thumbnails" in the cluster`)
	for _, w := range p.Workers() {
		must(t, w.Stop(stopLimit))
	}
	p.run(0, "pipeline", "set", "--executors", "billing,thumbnails")
	if runs := p.status().Runs; runs.Failing != 0 {
		t.Errorf("the runs of an executor that was taken out stay: %+v", runs)
	}
}
