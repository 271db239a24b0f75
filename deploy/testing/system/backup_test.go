package system

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"chunkline/deploy/testing/rig"
)

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	t.Run("over the running cluster", func(t *testing.T) { backUpAndRestore(t, func(*pipeline) {}) })
	t.Run("after all nodes are lost", func(t *testing.T) {
		backUpAndRestore(t, func(p *pipeline) { p.wipe(p.Coordinators...) })
	})
}

func backUpAndRestore(t *testing.T, disaster func(*pipeline)) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 1, ProxyStore: true})
	old, inParts, finished, begun := small("old"), large("in parts"), small("finished since"), small("begun since")
	p.deliver(old)
	p.stage(stripe(inParts, 0), finished.Records(1, 0, 1))
	backup, epoch := filepath.Join(p.Dir, "ledger.backup"), p.status().Epoch
	p.run(0, "cluster", "backup", backup)

	p.stage(finished.Records(1, 2), begun.Records(2, 0))
	p.arrives(finished)
	whole, err := os.ReadFile(backup)
	must(t, err)
	writeFile(t, p.Dir, "short.backup", whole[:len(whole)-1])
	p.refused("damaged or cut short", "restore", "short.backup")

	disaster(p)
	p.leader()
	mentions(t, p.run(0, "cluster", "restore", backup).Stdout, "1 published, 2 unfinished")
	if p.status().Epoch == epoch {
		t.Errorf("the epoch is still %s", epoch)
	}
	p.produce(stripe(inParts, 1), begun.Records(2, 1, 2))
	p.arrives(old, inParts, finished, begun)
	p.caughtUp() // segments that the backup does not know stay until the next sweep
	for _, f := range []*rig.File{old, inParts, finished, begun} {
		p.written(f.Path, 1)
	}
}

// junk is an endless stream, which counts what is taken from it.
type junk struct{ taken atomic.Int64 }

func (j *junk) Read(p []byte) (int, error) {
	clear(p)
	j.taken.Add(int64(len(p)))
	return len(p), nil
}

func TestJunkPostedAsABackupTakesNoMemory(t *testing.T) {
	p := start(t, rig.Config{})
	c, epoch := p.leader(), p.status().Epoch
	before, err := c.PeakMemory()
	if err != nil {
		t.Skip(err)
	}
	post := func(header string, size int64, want string) (taken int64) {
		body := &junk{}
		request, err := http.NewRequestWithContext(p.ctx, http.MethodPut, c.URL+"/v1/cluster/backup", io.MultiReader(strings.NewReader(header), io.LimitReader(body, size)))
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		reason, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusBadRequest || !strings.Contains(string(reason), want) {
			t.Errorf("got %s %s (error: %v), want %q", response.Status, reason, err, want)
		}
		return body.taken.Load()
	}
	if taken := post("", 1<<30, "not a file from chunkline cluster backup"); taken > 64<<20 {
		t.Errorf("it was refused only after %d bytes", taken)
	}
	post("chunkline backup 1\n", 256<<20, "damaged")
	after, err := c.PeakMemory()
	must(t, err)
	if t.Logf("peak memory went from %d MiB to %d", before>>20, after>>20); after-before > 64<<20 {
		t.Error("the junk took memory")
	}
	if left, err := filepath.Glob(filepath.Join(c.DataDir, "*.tmp")); len(left) > 0 || p.status().Epoch != epoch {
		t.Errorf("the junk has left %q or begun an epoch (error: %v)", left, err)
	}
	// The command refuses it too, and this file has no end.
	p.refused("/dev/zero: this is not a file from", "restore", "/dev/zero")
}

func TestRecoverFromALostMajority(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 1, ProxyStore: true})
	survivor, wiped, stale := p.Coordinators[0], p.Coordinators[1], p.Coordinators[2]
	old, inParts, inSegments := small("old"), large("in parts"), small("in segments")
	p.deliver(old)
	p.stage(stripe(inParts, 0), inSegments.Records(1, 0, 1))
	p.run(0, "cluster", "transfer-leader", survivor.ID) // so it has all of that
	before, epoch := p.awaitNodes(following("c1", "c2", "c3")), p.status().Epoch

	stale.Kill()
	p.wipe(wiped)
	p.produce(stripe(inParts, 1))
	p.awaitReadiness(survivor.Server, http.StatusServiceUnavailable, "no leader")
	p.awaitNodes(map[string]string{"c1": "follower", "c2": "empty", "c3": "unreachable"})

	must(t, survivor.Stop(stopLimit))
	p.run(0, "cluster", "recover", "--id", survivor.ID, "--data-dir", survivor.DataDir, "--peers", survivor.Peers())
	must(t, survivor.Restart())
	must(t, stale.Restart())
	recovered := p.status().Epoch
	if after := p.awaitNodes(following("c1")); after.ID == before.ID || recovered == epoch {
		t.Errorf("the cluster went from %s to %s, and the epoch from %s to %s", before.ID, after.ID, epoch, recovered)
	}
	p.arrives(old, inParts)

	p.awaitReadiness(stale.Server, http.StatusServiceUnavailable, "")
	p.refused("holds another cluster", "add", stale.Peer())
	p.wipe(stale)
	for _, c := range []*rig.Coordinator{wiped, stale} {
		p.awaitReadiness(c.Server, http.StatusServiceUnavailable, "chunkline cluster add")
		p.run(0, "cluster", "add", c.Peer())
	}
	survivor.Kill()
	p.produce(inSegments.Records(1, 2))
	p.arrives(inSegments)
	p.caughtUp()
	p.written(old.Path, 1)
	if got := p.status().Epoch; got != recovered {
		t.Errorf("the added nodes have epoch %s, want %s", got, recovered)
	}
}
