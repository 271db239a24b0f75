package system

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

// listedSite is a site as `chunkline sites --json` prints it.
type listedSite struct {
	ID, Group, State, Key string
	CaughtUp              bool `json:"caught_up"`
	Behind                int64
}

// awaitRoster waits until the roster has exactly these sites, each given as "GROUP STATE", and the running ones have caught up.
func (p *pipeline) awaitRoster(want ...string) []listedSite {
	p.t.Helper()
	var report struct{ Sites []listedSite }
	p.await("the roster", func() error {
		result, err := p.Run(p.ctx, "sites", "--json")
		if report.Sites = nil; err != nil || json.Unmarshal([]byte(result.Stdout), &report) != nil {
			return fmt.Errorf("%v: %s", err, result.Stderr) //nolint:errorlint // it may be nil
		}
		if !slices.EqualFunc(report.Sites, want, func(s listedSite, want string) bool {
			return s.Group+" "+s.State == want && (s.CaughtUp || s.State != "running")
		}) {
			return fmt.Errorf("it has %+v, want %q", report.Sites, want)
		}
		return nil
	})
	return report.Sites
}

// receiveAs starts a receiver whose group, directory and state directory go by one name.
func (p *pipeline) receiveAs(name string, flags ...string) *rig.Process {
	p.t.Helper()
	dir := filepath.Join(p.Dir, name)
	return p.plain(rig.Override([]string{"receive", dir, "--state-dir", dir + ".state", "--group", p.Group + "-" + name}, briskReceiver, flags)...)
}

func TestSitesAreListedUntilTheyAreForgotten(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	mentions(t, p.run(1, "sites").Stderr, "there is no topic", "check --topic")
	guest := p.receiveAs("guest", "--guest")
	p.awaitRoster()
	mentions(t, p.run(1, "sites").Stderr, "no site reads")
	a, b := p.Group+"-a", p.Group+"-b"
	p.receiveAs("a")
	second := p.receiveAs("b")
	ids := p.awaitRoster(a+" running", b+" running")
	hasRows(t, p.run(0, "sites").Stdout, "SITE ID STATE LAST HEARD", a+" "+ids[0].ID+" running")
	mentions(t, p.run(1, "sites", "forget", b).Stderr, "stop it first")

	must(t, second.Stop(stopLimit))
	p.produce(small("missed").All(0))
	if site := p.awaitRoster(a+" running", b+" stopped")[1]; site.Behind != 3 {
		t.Errorf("the stopped site is %d records behind, want 3", site.Behind)
	}
	mentions(t, p.run(1, "sites").Stderr, b+" is stopped")
	p.exits(p.receiveAs("b", "--guest"), "a guest's destination is on the roster", "sites forget")
	mentions(t, p.run(1, "sites", "forget", "typo").Stderr, "no site on the roster")
	p.run(0, "sites", "forget", b)
	p.awaitRoster(a + " running")
	p.await("the guest to get the file", func() error {
		_, err := os.Stat(filepath.Join(p.Dir, "guest", "missed"))
		return err
	})
	must(t, guest.Stop(stopLimit))
}

func TestACopyOfASiteIsRefusedAndALostStateIsNot(t *testing.T) {
	p := start(t, rig.Config{Directory: true})
	at := func(name string) string { return filepath.Join(p.Dir, name) }
	first := p.receiveAs("a")
	id := p.awaitRoster(p.Group + "-a running")[0].ID

	must(t, os.CopyFS(at("copy"), os.DirFS(at("a"))))
	p.exits(p.receiveAs("copy"), "another running pipeline", p.Group+"-a", "remove its .chunkline/id and the state directory "+at("copy.state"))
	p.awaitRoster(p.Group + "-a running")
	must(t, os.Remove(at("copy/.chunkline/id")))
	must(t, os.RemoveAll(at("copy.state")))
	p.receiveAs("copy")
	p.awaitRoster(p.Group+"-a running", p.Group+"-copy running")

	first.Kill()
	must(t, os.RemoveAll(at("a.state")))
	p.receiveAs("a", "--group", p.Group+"-again")
	if site := p.awaitRoster(p.Group+"-again running", p.Group+"-copy running")[0]; site.ID != id {
		t.Errorf("the site had the id %s, and has %s", id, site.ID)
	}
}

func TestABucketKeepsItsIDOnEachTopicsRoster(t *testing.T) {
	p := start(t, rig.Config{})
	topics := p.Topic + "," + p.Topic + "-2"
	stored := func() string {
		text, err := p.Read(p.ctx, ".chunkline/id")
		must(t, err)
		return strings.TrimSpace(string(text))
	}
	p.addWorker("--topic", topics)
	id := p.awaitRoster(p.Group + " running")[0].ID
	p.awaitAnswer(id, "sites", "--topic", p.Topic+"-2")
	must(t, p.Store.RemoveObject(p.ctx, p.Bucket, ".chunkline/id", minio.RemoveObjectOptions{})) // as a lifecycle rule would
	p.addWorker("--topic", topics)
	p.awaitStatus("both workers", func(s api.Status) bool { return len(s.Workers) == 2 })
	if stored() != id {
		t.Errorf("the bucket had the id %s, and has %s", id, stored())
	}

	must(t, p.Store.RemoveObject(p.ctx, p.Bucket, ".chunkline/id", minio.RemoveObjectOptions{}))
	p.run(0, "pipeline", "set", "--new-directory", "--topic", topics)
	p.await("another id", func() error {
		if site := p.awaitRoster(p.Group + " running")[0]; site.ID == id || site.ID != stored() {
			return fmt.Errorf("the roster has %s", site.ID)
		}
		return nil
	})
}
