package systemtest

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"chunkline/deploy/rig"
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
