package system

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

const inUse = "in use by another cluster"

// rival is another cluster, whose workers are set to p's topic and group.
func (p *pipeline) rival() *pipeline {
	return launch(p.t, patience, brisk(rig.Config{WorkerFlags: []string{"--topic", p.Topic, "--group", p.Group}}))
}

// yields waits until p's worker says everywhere that it leaves the group to others.
func (p *pipeline) yields(w *rig.Worker) {
	p.t.Helper()
	p.awaitReadiness(w.Server, http.StatusServiceUnavailable, inUse)
	p.awaitOutput(w.Process, 1, inUse)
	p.awaitProblem("give each cluster a --group of its own")
}

func (p *pipeline) knowsNoFile() {
	p.t.Helper()
	if files, err := p.Files(p.ctx); err != nil || len(files) > 0 {
		p.t.Errorf("the cluster that yielded has %d files (error: %v)", len(files), err)
	}
}

func TestSecondClusterLeavesTheGroupAlone(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	p.deliver(small("before"))
	q := p.rival()
	q.yields(q.addWorker())
	p.receives(p.sendBatch("meanwhile", 4*partitions, "--wait"))
	q.knowsNoFile()
}

func TestOneOfTwoClustersThatStartTogetherYields(t *testing.T) {
	p := start(t, rig.Config{})
	clusters := []*pipeline{p, p.rival()}
	files := p.sendBatch("backlog", 4*partitions)
	workers := []*rig.Worker{clusters[0].addWorker(), clusters[1].addWorker()}
	var loser int
	p.awaitStatus("a worker to yield", func(api.Status) bool {
		loser = slices.IndexFunc(workers, func(w *rig.Worker) bool { return strings.Contains(w.Stderr(), inUse) })
		return loser >= 0
	})
	clusters[loser].yields(workers[loser])
	clusters[1-loser].receives(files)
	clusters[1-loser].healthy()
	clusters[loser].knowsNoFile()
}

func TestEmptyGroupIsTakenOverAndItsCommitsAreIgnored(t *testing.T) {
	p := start(t, rig.Config{Workers: 1})
	p.receives(p.sendBatch("first", partitions))
	p.caughtUp()
	p.scale(0)

	// A ledger without offsets goes on where the group was.
	q := p.rival()
	q.scale(1)
	second := p.sendBatch("second", partitions)
	q.receives(second)
	p.caughtUp()
	if status := q.status(); status.Files.Published != partitions || len(status.ForeignOffsets) > 0 {
		t.Errorf("the cluster that took over has %+v and the foreign offsets %+v", status.Files, status.ForeignOffsets)
	}
	q.scale(0)

	p.scale(1)
	p.receives(second)
	if offsets := p.status().ForeignOffsets; len(offsets) != partitions {
		t.Errorf("got the foreign offsets %+v, want one for each partition", offsets)
	}
	mentions(t, p.run(0, "status").Stdout, "another chunkline cluster")
}
