package coordinator_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"chunkline/cluster"
	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/coordinator/internal/ledger"
	"chunkline/deploy/testing/services"
)

// olderRelease is a proxy that makes the node behind it report format 3, as the
// last release does. Package deploy/testing/upgrade runs the real one.
type olderRelease struct {
	address  string
	upgraded atomic.Bool
}

func newOlderRelease(t *testing.T, target string) *olderRelease {
	o, version := &olderRelease{}, regexp.MustCompile(`,"version":\d+`)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target})
	proxy.Transport, proxy.ErrorLog = &http.Transport{DisableKeepAlives: true}, log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.Request.URL.Path != cluster.NodeRoute || o.upgraded.Load() {
			return nil
		}
		defer r.Body.Close()
		report, err := io.ReadAll(r.Body)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(version.ReplaceAll(report, []byte(`,"version":3`)))), -1
		r.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	o.address = server.Listener.Addr().String()
	return o
}

// startOlderCluster starts three nodes, each of which takes the others for an older release.
func startOlderCluster(t *testing.T) (*testCluster, map[string]*olderRelease) {
	older := map[string]*olderRelease{}
	return startCluster(t, 3, func(config *coordinator.Config) {
		for i, p := range config.Node.Peers { // which the nodes share
			if older[p.ID] == nil {
				older[p.ID] = newOlderRelease(t, p.Address)
				config.Node.Peers[i].Address = older[p.ID].address
			}
		}
	}), older
}

func (c *testCluster) members() (members api.Cluster) {
	c.Helper()
	await(c.T, "a leader's list", func() (err error) {
		if members, err = c.api.Cluster(c.Context()); err == nil && members.Leader == "" {
			return errors.New("there is no leader")
		}
		return err
	})
	return members
}

func (c *testCluster) backup() (backup []byte) {
	c.Helper()
	await(c.T, "a backup", func() (err error) {
		backup, err = c.api.Backup(c.Context())
		return err
	})
	return backup
}

func ledgerOf(t *testing.T, backup []byte) *ledger.Ledger {
	t.Helper()
	var snapshot bytes.Buffer
	if err := api.ReadBackup(&snapshot, bytes.NewReader(backup)); err != nil {
		t.Fatal(err)
	}
	return must(ledger.Restore(&snapshot))(t)
}

func formatOf(t *testing.T, backup []byte) uint32 { return ledgerOf(t, backup).Version() }

// wantConflict repeats an order through elections, until it is refused.
func wantConflict(t *testing.T, want string, order func() error) {
	t.Helper()
	await(t, "a refusal", func() error {
		err := order()
		refusal, refused := errors.AsType[*api.Error](err)
		if err != nil && (!refused || refusal.Status != http.StatusConflict) {
			return err
		}
		if err == nil || !strings.Contains(refusal.Message, want) {
			t.Fatalf("got %v, want a refusal with %q", err, want)
		}
		return nil
	})
}

func TestNewClusterHasTheNewestFormatForItsFirstWorker(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	if got := join(t, c.api, "w").terms.Version; got != wire.Version {
		t.Errorf("the first worker is told of format %d", got)
	}
	members := c.members()
	if members.Format != wire.Version || slices.ContainsFunc(members.Members, func(m api.Member) bool { return m.MaxFormat != wire.Version }) {
		t.Errorf("the cluster is %+v", members)
	}
}

func TestFormatWaitsForTheLastMember(t *testing.T) {
	t.Parallel()
	c, older := startOlderCluster(t)
	wantWait := func(reason string) {
		t.Helper()
		want := fmt.Sprintf("the ledger stays at format 2 until every coordinator supports format %d: %s", wire.Version, reason)
		c.status(want, func(s api.Status) bool { return len(s.Warnings) == 1 && strings.HasPrefix(s.Warnings[0], want) })
		if got := formatOf(t, c.backup()); got != 2 {
			t.Fatalf("the ledger has format %d", got)
		}
	}
	wantWait("c")

	// A member that is down may come back with the older release.
	last := c.others(c.leader())[0]
	id := last.config.Node.ID
	last.stop()
	for other, release := range older {
		release.upgraded.Store(other != id)
	}
	wantWait(id + " does not answer, so start it or remove it")

	last.config.Node.ElectionTimeout *= 100 // as the leader it would know its own version
	last.start(t)
	wantWait(id + " runs an older release, so upgrade it")
	for _, m := range c.members().Members {
		if (m.MaxFormat == 3) != (m.ID == id) {
			t.Errorf("%s is listed with format %d", m.ID, m.MaxFormat)
		}
	}

	await(t, "a worker to be told why it must wait", func() error {
		_, _, err := c.api.Join(t.Context(), "w", &wire.Pipeline{})
		if _, refused := errors.AsType[*wire.Refusal](err); refused || err == nil {
			t.Fatalf("the worker's join gave %v", err)
		}
		if !strings.Contains(err.Error(), "once every coordinator is upgraded") {
			return err
		}
		return nil
	})

	older[id].upgraded.Store(true)
	if got := join(t, c.api, "w").terms.Version; got != wire.Version {
		t.Errorf("the worker is told of format %d", got)
	}
	c.status("no warning", func(s api.Status) bool { return s.Leader != "" && len(s.Warnings) == 0 })
}

func TestNodeThatIsTooOldIsNotAdded(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	// The log still holds the upgrade, so an older backup must not let an older node in.
	c.restore(c.api, must(os.ReadFile("testdata/format1.backup"))(t))
	n := &node{listen: must(services.FreeAddr())(t), config: c.nodes[0].config}
	release := newOlderRelease(t, n.listen)
	n.config.Node.ID, n.config.Node.Dir = "c2", t.TempDir()
	n.config.Node.Peers = append(slices.Clone(n.config.Node.Peers), cluster.Peer{ID: "c2", Address: release.address})
	n.start(t)
	add := func() error {
		_, err := c.api.AddMember(t.Context(), api.NewMember{ID: "c2", Address: release.address})
		return err
	}
	wantConflict(t, fmt.Sprint("c2 is too old: it does not support format ", wire.Version), add)
	if members := c.members().Members; len(members) != 1 {
		t.Fatalf("the members are %+v", members)
	}
	release.upgraded.Store(true)
	await(t, "the upgraded node to be added", add)
}

func TestBackupsOfBothFormatsAreRestored(t *testing.T) {
	t.Parallel()
	mixed, older := startOlderCluster(t)
	current := startCluster(t, 1)
	join(t, current.api, "w").publish(report("newest", 1))
	sample, newest := must(os.ReadFile("testdata/format1.backup"))(t), current.backup()
	if formatOf(t, sample) != 2 || formatOf(t, newest) != wire.Version {
		t.Fatalf("the backups have formats %d and %d", formatOf(t, sample), formatOf(t, newest))
	}
	published := ledger.NewListing(api.Query{State: api.Published, Limit: 1})
	published.Advance(ledgerOf(t, sample), 1000)
	stored := published.Page.Files[0].Path
	wantRestored := func(c *testCluster, backup []byte, path string, format uint32) {
		t.Helper()
		c.restore(c.api, backup)
		l := ledgerOf(t, c.backup())
		if file, _ := l.File(path); file.State != api.Published || l.Version() != format {
			t.Errorf("%s is %q, in a ledger of format %d", path, file.State, l.Version())
		}
	}
	wantRestored(current, sample, stored, wire.Version)
	wantRestored(current, newest, "newest", wire.Version)

	wantConflict(t, "runs an older release, so upgrade it", func() error {
		_, err := mixed.api.Restore(t.Context(), newest)
		return err
	})
	wantRestored(mixed, sample, stored, 2)
	for _, release := range older {
		release.upgraded.Store(true)
	}
	wantRestored(mixed, newest, "newest", wire.Version)
}
