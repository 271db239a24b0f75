package system

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// awaitNodes waits until "cluster list" shows just these nodes. A leader is shown as a follower,
// since a busy machine may move the lead.
func (p *pipeline) awaitNodes(want map[string]string) (c api.Cluster) {
	p.t.Helper()
	p.await(fmt.Sprint("the nodes to be ", want), func() error {
		result, err := p.Run(p.ctx, "cluster", "list", "--json")
		must(p.t, err)
		c = api.Cluster{}
		differs := func(m api.Member) bool { return strings.Replace(m.State, "leader", "follower", 1) != want[m.ID] }
		if json.Unmarshal([]byte(result.Stdout), &c) != nil || len(c.Members) != len(want) || slices.ContainsFunc(c.Members, differs) {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
	return c
}

func following(ids ...string) map[string]string {
	states := map[string]string{}
	for _, id := range ids {
		states[id] = "follower"
	}
	return states
}

func (p *pipeline) wipe(nodes ...*rig.Coordinator) {
	p.t.Helper()
	for _, c := range nodes {
		c.Kill()
		must(p.t, os.RemoveAll(c.DataDir))
	}
	for _, c := range nodes {
		must(p.t, c.Restart())
	}
}

func (p *pipeline) refused(reason string, args ...string) {
	p.t.Helper()
	mentions(p.t, p.run(1, "cluster", args...).Stderr, reason)
}

func TestNodesAreAddedAndRemoved(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 1, CoordinatorFlags: []string{"--snapshot-entries", "8"}})
	first, f := p.Coordinators[0], small("file")
	p.refused("is the last node", "remove", "c1")
	p.refused("is not a member", "remove", "c9")
	p.refused("no follower is up", "transfer-leader")

	second, err := p.AddCoordinator()
	must(t, err)
	third, err := p.AddCoordinator()
	must(t, err)
	p.scale(1)
	p.stage(f.Records(0, 0))
	for _, c := range []*rig.Coordinator{second, third} {
		p.awaitReadiness(c.Server, http.StatusServiceUnavailable, "chunkline cluster add")
		p.refused(fmt.Sprintf("the node there is %q", c.ID), "add", strings.Replace(c.Peer(), c.ID, "c9", 1))
		mentions(t, p.run(0, "cluster", "add", c.Peer()).Stdout, c.ID, "localhost:")
	}
	p.awaitNodes(following("c1", "c2", "c3"))

	p.run(0, "cluster", "remove", "c1")
	p.awaitReadiness(first.Server, http.StatusServiceUnavailable, "")
	must(t, first.Stop(stopLimit))
	p.stage(f.Records(0, 1))

	// Their --peers still name c1, and what they have stored counts.
	must(t, second.Restart())
	must(t, third.Restart())
	p.awaitNodes(following("c2", "c3"))
	p.produce(f.Records(0, 2))
	p.arrives(f)
	p.quiet()
}

func TestWipedNodeWaitsAndIsReplaced(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 1})
	f := small("file")
	p.stage(f.Records(0, 0))
	id := p.awaitNodes(following("c1", "c2", "c3")).ID

	// c1 is the one that would form a new cluster.
	wiped := p.Coordinators[0]
	p.wipe(wiped)
	p.awaitReadiness(wiped.Server, http.StatusServiceUnavailable, "holds cluster "+id)
	p.awaitNodes(map[string]string{"c1": "empty", "c2": "follower", "c3": "follower"})
	p.stage(f.Records(0, 1))
	p.refused("remove it, and then add it", "add", wiped.Peer())
	p.refused("no majority", "remove", "c2")
	p.refused("does not hold this cluster's data", "transfer-leader", "c1")
	mentions(t, wiped.Stderr(), "waiting")

	p.run(0, "cluster", "remove", "c1")
	p.run(0, "cluster", "add", wiped.Peer())
	p.Coordinators[1].Kill() // so that c1's vote and log are needed
	p.produce(f.Records(0, 2))
	p.arrives(f)
	p.quiet()
}

func TestTransferAndRollingRestart(t *testing.T) {
	p := start(t, rig.Config{Coordinators: 3, Workers: 1})
	restart := func(c *rig.Coordinator) {
		must(t, c.Stop(stopLimit))
		must(t, c.Restart())
		p.awaitReadiness(c.Server, http.StatusOK, "")
	}
	// Once no node ever times out, only a hand-over can make a new leader.
	for _, c := range p.Coordinators {
		c.AddFlags("--election-timeout", "1h")
		restart(c)
		p.run(0, "cluster", "transfer-leader", "c1")
	}
	p.run(0, "cluster", "transfer-leader", "c2")
	if got := p.leader().ID; got != "c2" {
		t.Fatalf("%s leads, want c2", got)
	}
	p.run(0, "cluster", "transfer-leader")
	if got := p.leader().ID; got == "c2" {
		t.Fatal("c2 still leads")
	}
	p.refused("not a voting member", "transfer-leader", "c9")

	epoch, f := p.status().Epoch, small("file")
	for i := range f.Count() {
		leader := p.leader()
		p.produce(f.Records(0, i))
		restart(leader)
		if p.leader() == leader {
			t.Fatalf("%s leads across its restart", leader.ID)
		}
	}
	p.arrives(f)
	p.quiet()
	if got := p.status().Epoch; got != epoch {
		t.Errorf("the epoch went from %s to %s", epoch, got)
	}
}

func TestDataDirectoryInUseIsRefused(t *testing.T) {
	p := start(t, rig.Config{})
	c := p.Coordinators[0]
	same := []string{"--id", c.ID, "--data-dir", c.DataDir, "--peers", c.Peers()}
	mentions(t, p.run(1, "coordinator", append(same, "--listen", "127.0.0.1:0")...).Stderr, "in use by another process")
	p.refused("in use by another process", append([]string{"recover"}, same...)...)
	p.awaitReadiness(c.Server, http.StatusOK, "")
}

func TestNodeSaysThatItsOwnAddressDoesNotReachIt(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	processes := &rig.ProcessGroup{Dir: t.TempDir()}
	defer func() { must(t, processes.Close()) }()
	var listen, elsewhere, other string
	for _, address := range []*string{&listen, &elsewhere, &other} {
		var err error
		*address, err = services.FreeAddr()
		must(t, err)
	}
	node, err := processes.Spawn("c1", program, nil, "coordinator", "--id", "c1", "--data-dir", "c1", "--listen", listen, "--peers", "c1="+elsewhere+",c2="+other)
	must(t, err)
	const want = "this node's own address does not reach it"
	must(t, processes.Await(ctx, "the node to say so", func() error {
		_, readiness, err := rig.Server{URL: "http://" + listen}.Get(ctx, "/readyz")
		_, status, _ := rig.Server{URL: "http://" + listen}.Get(ctx, "/v1/status")
		for _, text := range []string{readiness, status, node.Stderr()} {
			if !strings.Contains(text, want) || !strings.Contains(text, elsewhere) || !strings.Contains(text, "--listen") {
				return errors.Join(errors.New(text), err)
			}
		}
		return nil
	}))
}
