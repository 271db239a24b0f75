package system

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
)

func TestStatusBlamesAStoreThatHangs(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, ProxyStore: true})
	f := small("waiting")
	p.stage(f.Records(0, 0))
	gate := faults.NewGate()
	p.disturb(faults.Hold(gate), func(faults.Request) bool { return true })
	p.produce(f.Records(0, 1, 2))
	p.awaitProblem("the store: it has not answered")
	p.awaitReadiness(p.Workers()[0].Server, http.StatusServiceUnavailable, "not answered")
	p.awaitAnswer("is waiting for the store", "files", f.Path)

	p.clearFaults()
	gate.Release()
	p.arrives(f)
	p.healthy()
}

func TestStatusNamesDeadCoordinatorsAndOutlastsTheLeader(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 1, CoordinatorFlags: []string{"--lease", "1m"}})
	p.deliver(small("before"))
	leader := p.leader()
	others := slices.DeleteFunc(slices.Clone(p.Coordinators), func(c *rig.Coordinator) bool { return c == leader })
	others[0].Kill()
	p.awaitProblem("coordinator " + others[0].ID + " cannot be reached")

	others[1].Kill()
	s := p.awaitStatus("no leader", func(s api.Status) bool { return s.Leader == "" })
	if s.AnsweredBy != leader.ID || s.AsOf.IsZero() || s.WorkersAsOf.IsZero() || len(s.Workers) != 1 || s.Files.Published != 1 {
		t.Errorf("without a leader the status is %+v", s)
	}
	for _, n := range s.Nodes {
		if (n.State == "reachable") != (n.ID == leader.ID) || n.LastSeen.IsZero() {
			t.Errorf("a node is shown as %+v", n)
		}
	}
	mentions(t, p.run(1, "status").Stdout, "Answered by", "Workers as of", " ago")
	if status, body, err := leader.Get(p.ctx, "/v1/files?stale=true"); status != http.StatusOK || !strings.Contains(body, "before") {
		t.Errorf("a stale listing gives %d %s (error: %v)", status, body, err)
	}

	for _, c := range others {
		must(t, c.Restart())
	}
	p.healthy()
}

func TestStatusNamesACoordinatorWithAFullDisk(t *testing.T) {
	const size = 8 << 20
	p := start(t, rig.Config{Coordinators: 3, Workers: 1})
	address, err := services.FreeAddr()
	must(t, err)
	dir, server := t.TempDir(), rig.Server{URL: "http://" + address}
	peers := "c4=" + address + ",c1=" + strings.TrimPrefix(p.Coordinators[0].URL, "http://")
	args := append(mountWrapper(t, fmt.Sprint("-t tmpfs -o size=", size), dir), program, "coordinator", "--id", "c4", "--data-dir", dir, "--listen", address, "--peers", peers)
	node, err := p.Spawn("c4", args[0], nil, args[1:]...)
	must(t, err)
	p.awaitReadiness(server, http.StatusServiceUnavailable, "")
	p.run(0, "cluster", "add", "c4="+address)
	p.awaitReadiness(server, http.StatusOK, "")

	filler, err := os.Create(filepath.Join(fmt.Sprintf("/proc/%d/root%s", node.PID(), dir), "filler"))
	must(t, err)
	// The node's own probe may hold some space while the disk is filled, and then give it back.
	p.await("the node to find its disk full", func() error {
		if _, err := filler.Write(make([]byte, size)); err == nil {
			t.Fatal("the disk is not full")
		}
		if status, body, err := server.Get(p.ctx, "/readyz"); status != http.StatusServiceUnavailable {
			return errors.Join(err, fmt.Errorf("/readyz says %d %s", status, body))
		}
		return nil
	})
	p.awaitReadiness(server, http.StatusServiceUnavailable, "the disk of coordinator c4 is full")
	p.awaitProblem("the disk of coordinator c4 is full")
	mentions(t, p.run(1, "cluster", "transfer-leader", "c4").Stderr, "disk is full")
	p.run(0, "cluster", "transfer-leader") // the node has a new term to store
	p.deliver(small("meanwhile"))

	must(t, errors.Join(filler.Close(), os.Remove(filler.Name())))
	p.awaitReadiness(server, http.StatusOK, "")
	p.healthy()
}

func TestStatusNamesAnExecutorThatKeepsFailing(t *testing.T) {
	h := newHook(t, func(context.Context, string, int) int { return http.StatusInternalServerError })
	p := start(t, executing(h.flags()))
	p.deliver(small("unannounced"))
	p.awaitProblem(`the webhook executor keeps failing on "unannounced"`)
	p.run(0, "executors", "drop", "--all")
	p.healthy()
}

func TestStuckFileIsNamedAndCancelled(t *testing.T) {
	p := start(t, rig.Config{Workers: 1, CoordinatorFlags: []string{"--stuck-after", "1s"}})
	stuck, withdrawn, leader := small("dir/stuck"), small("withdrawn"), p.leader()
	p.deliver(small("delivered"))
	p.stage(stuck.Records(0, 0, 2), []*kgo.Record{rig.Record(1, chunk.Record{File: withdrawn.File, Cancel: "it changed"})})
	p.awaitProblem(`the file "dir/stuck" is stuck: it lacks chunk 1,`)
	p.awaitMetric(leader.Server, "chunkline_problems", "", 1)
	mentions(t, p.run(0, "replay", stuck.Path).Stderr, "still lacks chunk 1")
	if listed := p.run(0, "files", "--prefix", "dir/").Stdout; !strings.Contains(listed, stuck.Path) || strings.Contains(listed, "delivered") {
		t.Errorf("--prefix lists:\n%s", listed)
	}
	listing, err := p.Spawn("files", program, []string{"CHUNKLINE_PREFIX=dir/"}, "files", "--coordinators", leader.URL)
	must(t, err)
	must(t, listing.Succeed(p.ctx))
	mentions(t, listing.Stdout(), "delivered")

	mentions(t, p.run(0, "cancel", stuck.Path).Stdout, "cancelled dir/stuck")
	p.fails(stuck, "cancelled by an operator")
	mentions(t, p.run(1, "cancel", stuck.Path).Stderr, "nothing to cancel")
	p.quiet()
	p.healthy()

	p.awaitMetric(leader.Server, "chunkline_generations_total", "failed", 2)
	deliveries := func() uint64 {
		s := p.awaitMetric(leader.Server, "chunkline_files_cancelled_total", "", 1)
		return s["chunkline_delivery_seconds"].Metric[0].Histogram.GetSampleCount()
	}
	if page, err := p.API.Files(p.ctx, api.Query{}); !slices.Equal(page.Cancelled, []string{withdrawn.Path}) {
		t.Errorf("the senders are said to have cancelled %q (error: %v)", page.Cancelled, err)
	}
	before := deliveries()
	must(t, leader.Restart())
	if after := deliveries(); before != 1 || after != 0 {
		t.Errorf("%d deliveries were timed, and %d again after a restart; want 1 and 0", before, after)
	}
}
