package cluster

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"chunkline/deploy/testing/services"
)

func wipe(t *testing.T, nodes ...*testNode) {
	for _, n := range nodes {
		n.stop()
		check(t, os.RemoveAll(n.config.Dir))
	}
}

func awaitOutside(t *testing.T, n *testNode, reason string) {
	t.Helper()
	await(t, n.config.ID+" to say "+reason, func() bool { return strings.Contains(n.Outside(), reason) })
}

func wantRefusal(t *testing.T, nodes []*testNode, reason string, change func(*testNode) error) {
	t.Helper()
	var err error
	await(t, "an answer from a leader", func() bool {
		err = change(leaderOf(t, nodes...))
		return !errors.Is(err, ErrNotLeader)
	})
	if _, refused := errors.AsType[*Refusal](err); !refused || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want a refusal with %q", err, reason)
	}
}

func add(t *testing.T, nodes []*testNode, n *testNode) {
	t.Helper()
	await(t, n.config.ID+" to have a vote", func() bool {
		leader := leaderOf(t, nodes...)
		err := leader.Add(t.Context(), must(n.config.self())(t))
		m, _ := leader.member(n.config.ID)
		return err == nil && m.Voter
	})
}

func TestClusterFormsInAnyOrderOnceAllAreEmpty(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	seen := map[string]bool{}
	for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}} {
		wipe(t, nodes...)
		for _, i := range order[:2] {
			nodes[i].start(t, &words{})
			awaitOutside(t, nodes[i], "only when all its peers are up")
		}
		nodes[order[2]].start(t, &words{})
		commit(t, nodes, "a")
		awaitState(t, []string{"a"}, nodes...)
		id := nodes[0].ClusterID()
		if seen[id] || nodes[1].ClusterID() != id || nodes[2].ClusterID() != id {
			t.Fatalf("the ids are %s, %s and %s, after %v", id, nodes[1].ClusterID(), nodes[2].ClusterID(), seen)
		}
		seen[id] = true
	}
}

func TestWipedMajorityFormsNoRivalAndDoesNotVote(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	commit(t, nodes, "a")
	awaitState(t, []string{"a"}, nodes...)
	keeper, wiped := nodes[2], nodes[:2]
	keeper.stop()
	wipe(t, wiped...)
	for _, n := range wiped {
		n.start(t, &words{})
	}
	for _, n := range wiped {
		awaitOutside(t, n, "only when all its peers are up: n3")
	}
	keeper.start(t, &words{})
	for _, n := range wiped {
		awaitOutside(t, n, "n3 holds cluster "+keeper.ClusterID())
		wantNoConnection(t, keeper, n, "is empty")
	}
}

func wantNoConnection(t *testing.T, from, to *testNode, reason string) {
	t.Helper()
	conn, err := from.streams.Dial(must(to.config.self())(t).server().Address, 10*peerTimeout)
	if err == nil {
		conn.Close()
	}
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("a Raft connection from %s to %s gives %v, want %q", from.config.ID, to.config.ID, err, reason)
	}
}

func TestForeignNodeIsKeptOut(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	commit(t, nodes, "ours")
	awaitState(t, []string{"ours"}, nodes...)
	foreign, rest := nodes[2], nodes[:2]
	wipe(t, foreign)
	foreign.config.Peers = foreign.config.Peers[2:]
	foreign.start(t, &words{})
	commit(t, nodes[2:], "theirs")

	wantNoConnection(t, rest[0], foreign, "belongs to another cluster")
	wantNoConnection(t, foreign, rest[0], "belongs to another cluster")
	wantRefusal(t, rest, "holds another cluster", func(l *testNode) error { return l.Add(t.Context(), foreign.config.Peers[0]) })
	await(t, "it to be listed as foreign", func() bool { return rest[0].Inspect(t.Context())[2].Condition == Foreign })
	commit(t, rest, "more")
	awaitState(t, []string{"theirs"}, foreign)
}

func TestPlanBootstrap(t *testing.T) {
	a, b := Peer{"a", "a:1"}, Peer{"b", "b:1"}
	self := nodeInfo{ID: "b", Directory: "new", Peers: []Peer{b, a}}
	foundedOn := func(directory string) nodeInfo {
		return nodeInfo{Identity: identity{Cluster: "x", InitialMembers: []initialMember{{a, "any"}, {b, directory}}}}
	}
	for want, other := range map[string]nodeInfo{
		"":                  foundedOn("new"),
		"a holds cluster x": foundedOn("lost"),
		"a has yet to form": {Peers: []Peer{a, b}},
		"with other peers":  {Peers: []Peer{a}},
	} {
		c, got := planBootstrap(self, []peerStatus{{Peer: b, info: self}, {Peer: a, info: other}})
		if !strings.Contains(got, want) || (c.Cluster == "x") != (want == "") {
			t.Errorf("got %+v and %q, want %q", c, got, want)
		}
	}
}

func TestPeersAreNamesWhoseAddressesChange(t *testing.T) {
	t.Parallel()
	var dns sync.Map
	peers := must(ParsePeers([]string{"n1=one.test:7400", "n2=two.test:7400", "n3=three.test:7400"}))(t)
	var nodes []*testNode
	for _, p := range peers {
		n := &testNode{config: testConfig(t, p.ID, peers...)}
		n.config.Dial = func(ctx context.Context, network, name string) (net.Conn, error) {
			address, _ := dns.Load(name)
			return new(net.Dialer).DialContext(ctx, network, address.(string))
		}
		nodes = append(nodes, n)
	}
	var want []string
	for _, word := range []string{"first", "moved"} {
		for i, n := range nodes {
			n.listen = must(services.FreeAddr())(t)
			dns.Store(peers[i].Address, n.listen)
		}
		for _, n := range nodes {
			n.start(t, &words{})
		}
		want = append(want, word)
		commit(t, nodes, word)
		awaitState(t, want, nodes...)
		for _, n := range nodes {
			n.stop()
		}
	}
}

func TestMemberMovesToANewAddress(t *testing.T) {
	t.Parallel()
	nodes, _ := startCluster(t, 3)
	commit(t, nodes, "a")
	awaitState(t, []string{"a"}, nodes...)
	moved, rest := nodes[2], nodes[:2]
	moved.stop()
	moved.listen = must(services.FreeAddr())(t)
	moved.config.Peers = append(moved.config.Peers[:2:2], Peer{"n3", moved.listen})
	wantRefusal(t, rest, "start the node before", func(l *testNode) error { return l.Add(t.Context(), moved.config.Peers[2]) })
	moved.start(t, &words{})
	add(t, nodes, moved)
	commit(t, nodes, "b")
	awaitState(t, []string{"a", "b"}, nodes...)
}
