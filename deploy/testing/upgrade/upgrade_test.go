//go:build upgrade

package upgrade

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/deploy/testing/rig"
)

func TestRollingUpgrade(t *testing.T) {
	key := filepath.Join(t.TempDir(), "site")
	must(t, execute(t.Context(), ".", released.chunkline, "keygen", "encrypt", key))
	p := startReleased(t, rig.Config{Coordinators: 3, Workers: 2, WorkerFlags: append([]string{"--decrypt-key", key + ".key"}, failingExecutor...)})
	c1, c2, c3 := p.Coordinators[0], p.Coordinators[1], p.Coordinators[2]
	byReleased := p.interrupt("resumed-by-released")
	byCurrent := []interrupted{p.interrupt("resumed-by-current"), p.interruptDelta("delta"), p.interrupt("encrypted", "--encrypt-to", key+".pub")}
	releaseMarker := p.holdMarker()
	p.leadInTurn("before the upgrade", releasedFormat)
	// So c1 is upgraded on a released log, and c2 on a released snapshot.
	p.lead(c1)
	p.takeSnapshot(c2)

	p.restart(c1, current)
	p.leadInTurn("with c1 upgraded", releasedFormat)
	p.waitsFor(c1, c2, c3)

	p.restart(c2, current)
	p.leadInTurn("with c1 and c2 upgraded", releasedFormat)

	// A worker that is upgraded too early takes no work, and says why.
	older := p.Workers()
	p.lead(c3)
	mentions(t, p.run(current, 1, "worker", "--listen", "127.0.0.1:0"), "upgrade the coordinators first")
	p.waitsFor(c2, c3)
	early := p.addWorker(current)
	p.await("the early worker's reason", func() error {
		if !strings.Contains(early.Stderr(), "once every coordinator is upgraded") {
			return errors.New("it is not in the log")
		}
		return nil
	})

	for _, w := range older {
		w.MayExit()
	}
	p.restart(c3, current)
	p.awaitFormat(wire.Version)
	for _, w := range older {
		result, err := w.Result(p.ctx)
		must(t, err)
		if mentions(t, result.Stderr, "runs an older release", "upgrade this worker"); result.Status != 1 {
			t.Errorf("a released worker ended with status %d after the switch", result.Status)
		}
	}
	p.awaitReady(early.Server)
	p.awaitReady(p.addWorker(current).Server)

	p.resume(released, byReleased)
	p.releasedCommandsWork(byReleased.path)
	for _, f := range byCurrent {
		p.resume(current, f)
	}
	releaseMarker()
	p.leadInTurn("with all upgraded", wire.Version)
	if p.compareReplicas(c1); t.Failed() {
		return // files may never end on replicas that differ
	}
	p.everyFileArrives()
	must(t, p.AwaitQuiet(p.ctx))
}

// leadInTurn has each coordinator lead a round of traffic, and samples its state.
func (p *pipeline) leadInTurn(step string, format uint32) {
	p.t.Helper()
	for _, c := range p.Coordinators {
		p.lead(c)
		p.traffic()
		p.sampleReplica(c, step, format)
	}
}

// takeSnapshot has a released follower write a snapshot, and cut its log back.
func (p *pipeline) takeSnapshot(c *rig.Coordinator) {
	p.t.Helper()
	c.AddFlags("--snapshot-entries", "8")
	p.restart(c, released)
	p.await("a snapshot", func() error {
		found, err := filepath.Glob(filepath.Join(c.DataDir, "snapshots", "*[0-9]", "state.bin"))
		if len(found) == 0 {
			return errors.Join(errors.New("there is none"), err)
		}
		return nil
	})
	c.AddFlags("--snapshot-entries", "8192") // or as the leader it would send others its state
	p.restart(c, released)
}

// waitsFor checks that an upgraded leader names just the members that hold the format back.
func (p *pipeline) waitsFor(leader *rig.Coordinator, behind ...*rig.Coordinator) {
	p.t.Helper()
	p.lead(leader)
	var advice []string
	for _, c := range behind {
		advice = append(advice, c.ID+" runs an older release, so upgrade it")
	}
	before, after := fmt.Sprint("format ", releasedFormat), fmt.Sprint("format ", wire.Version)
	want := "the ledger stays at " + before + " until every coordinator supports " + after + ": " + strings.Join(advice, "; ")
	p.awaitStatus(want, func(s api.Status) bool { return slices.Contains(s.Warnings, want) })
	mentions(p.t, p.run(current, 0, "status"), want)
	if list := p.run(current, 0, "cluster", "list"); strings.Count(list, before) != 1+len(behind) || strings.Count(list, after) != 3-len(behind) {
		p.t.Errorf("want the ledger and %d members at %s in:\n%s", len(behind), before, list)
	}
}

func (p *pipeline) awaitFormat(format uint32) {
	p.t.Helper()
	p.await("the ledger's new format", func() error {
		members, err := p.API.Cluster(p.ctx)
		if err == nil && members.Format != format {
			return errors.New("it is not switched on")
		}
		return err
	})
}

func (p *pipeline) releasedCommandsWork(published string) {
	p.t.Helper()
	mentions(p.t, p.run(released, 0, "status"), p.Topic, "published")
	mentions(p.t, p.run(released, 0, "files", published), published, "published")
	mentions(p.t, p.run(released, 0, "verify", published), "intact")
	mentions(p.t, p.run(released, 0, "pipeline", "show"), p.Bucket)
	mentions(p.t, p.run(released, 0, "cluster", "list"), "c1", "c2", "c3", "leader")
	mentions(p.t, p.run(released, 0, "doctor"), "is the one that the cluster serves")
	mentions(p.t, p.run(released, 0, "executors"), "-unwelcome")
	mentions(p.t, p.run(released, 0, "executors", "drop", "--all"), "dropped")

	must(p.t, p.Store.RemoveObject(p.ctx, p.Bucket, published, minio.RemoveObjectOptions{}))
	p.run(released, 0, "replay", published)
	p.arrives(published)
}

func TestBackupsCrossTheUpgradeAndOlderNodesDoNot(t *testing.T) {
	p := startReleased(t, rig.Config{Workers: 1})
	c1, before, after := p.Coordinators[0], filepath.Join(p.Dir, "before.backup"), filepath.Join(p.Dir, "after.backup")
	p.send(released, "sender", p.write("first", 100))
	p.run(released, 0, "cluster", "backup", before)

	must(t, p.Workers()[0].Stop(2*stopLimit))
	p.restart(c1, current)
	p.awaitFormat(wire.Version)
	p.addWorker(current)
	p.send(released, "sender", p.write("second", 100))
	p.run(released, 0, "cluster", "backup", after)
	mentions(t, p.run(released, 0, "cluster", "restore", after), "2 published")
	mentions(t, p.run(current, 0, "cluster", "restore", before), "1 published")
	p.awaitStatus("the worker to join again", func(s api.Status) bool { return len(s.Workers) == 1 })
	p.send(released, "sender", p.write("third", 100))
	p.everyFileArrives()

	p.UseProgram(released.chunkline)
	c2, err := p.AddCoordinator()
	must(t, err)
	p.await("c2 to answer", func() error {
		_, _, err := c2.Get(p.ctx, "/healthz")
		return err
	})
	mentions(t, p.run(released, 1, "cluster", "add", c2.Peer()), "c2 is too old", fmt.Sprint("format ", wire.Version))

	must(t, c1.Stop(stopLimit))
	p.UseProgram(released.chunkline)
	must(t, c1.Restart())
	result, err := c1.Result(p.ctx)
	must(t, err)
	if mentions(t, result.Stderr, fmt.Sprint("format version ", wire.Version), "upgrade this node"); result.Status != 1 {
		t.Errorf("the released node ended with status %d on the upgraded directory", result.Status)
	}
	p.UseProgram(current.chunkline)
	must(t, c1.Restart())
	p.send(released, "sender", p.write("fourth", 100))
	p.everyFileArrives()
}
