package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for elections and leases, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

var errUnreadable = errors.New("unreadable entry")

// words is a machine that keeps its entries, and answers with their number.
type words struct {
	unreadable string

	mu       sync.Mutex
	list     []string
	restored int // how many came from a snapshot
}

func (w *words) Apply(entry []byte) (int, error) {
	if string(entry) == w.unreadable {
		return 0, errUnreadable
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.list = append(w.list, string(entry))
	return len(w.list), nil
}

func (w *words) Snapshot() func(io.Writer) error {
	list, _ := w.state()
	return func(out io.Writer) error { return json.NewEncoder(out).Encode(list) }
}

func (w *words) Restore(r io.Reader) error {
	var list []string
	if err := json.NewDecoder(r).Decode(&list); err != nil {
		return err
	}
	if slices.Contains(list, w.unreadable) {
		return errUnreadable
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.list, w.restored = list, len(list)
	return nil
}

func (w *words) state() (list []string, restored int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.list), w.restored
}

// testNode is a node that can be stopped and started again.
type testNode struct {
	*Node[int]
	config  Config
	listen  string
	machine *words
	leading atomic.Bool
	ended   chan error // Run's result
	stop    func()
}

func testConfig(t *testing.T, id string, peers ...Peer) Config {
	return Config{
		ID: id, Dir: t.TempDir(), Peers: peers, ElectionTimeout: 300 * time.Millisecond, SnapshotEntries: 8,
		Log: slog.New(slog.DiscardHandler), MinVersion: func() uint32 { return 0 },
	}
}

func startCluster(t *testing.T, size int) ([]*testNode, *faults.Peers) {
	network := &faults.Peers{}
	t.Cleanup(network.Close)
	nodes, peers := make([]*testNode, size), make([]Peer, size)
	for i := range nodes {
		nodes[i], peers[i].ID = &testNode{listen: must(services.FreeAddr())(t)}, fmt.Sprint("n", i+1)
		peers[i].Address = must(network.Add(peers[i].ID, nodes[i].listen))(t)
	}
	for i, n := range nodes {
		n.config = testConfig(t, peers[i].ID, peers...)
		n.start(t, &words{})
	}
	return nodes, network
}

func (n *testNode) start(t *testing.T, machine *words) {
	t.Helper()
	listener := must(net.Listen("tcp", n.listen))(t)
	node := must(Open(n.config, machine))(t)
	n.Node, n.machine, n.ended = node, machine, make(chan error, 1)
	server := &http.Server{Handler: node.Handler()}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) }) // it ends with Close
	running.Go(func() {
		n.ended <- node.Run(ctx, func(term context.Context) {
			n.leading.Store(true)
			<-term.Done()
			n.leading.Store(false)
		})
	})
	n.stop = sync.OnceFunc(func() {
		cancel()
		server.Close()
		running.Wait()
		check(t, node.Close())
	})
	t.Cleanup(n.stop)
}

func leaderOf(t *testing.T, nodes ...*testNode) (leader *testNode) {
	t.Helper()
	await(t, "a leader", func() bool {
		i := slices.IndexFunc(nodes, func(n *testNode) bool { return n.leading.Load() && n.Verify(t.Context()) == nil })
		leader = nodes[max(i, 0)]
		return i >= 0
	})
	return leader
}

func without(nodes []*testNode, n *testNode) []*testNode {
	return slices.DeleteFunc(slices.Clone(nodes), func(other *testNode) bool { return other == n })
}

// commit applies each word once, whatever elections a busy machine causes.
func commit(t *testing.T, nodes []*testNode, list ...string) {
	t.Helper()
	for _, word := range list {
		await(t, "the commit of "+word, func() bool {
			leader := leaderOf(t, nodes...)
			if leader.raft.Barrier(0).Error() != nil {
				return false
			}
			before, _ := leader.machine.state()
			if slices.Contains(before, word) {
				return true
			}
			count, err := leader.Apply(t.Context(), []byte(word))
			if err == nil && count != len(before)+1 {
				t.Fatalf("the result of %s is %d, want %d", word, count, len(before)+1)
			}
			return err == nil
		})
	}
}

func numbered(prefix string, n int) (list []string) {
	for i := range n {
		list = append(list, fmt.Sprint(prefix, i))
	}
	return list
}

func awaitState(t *testing.T, want []string, nodes ...*testNode) {
	t.Helper()
	for _, n := range nodes {
		await(t, fmt.Sprintf("%s to hold %v", n.config.ID, want), func() bool {
			got, _ := n.machine.state()
			return slices.Equal(got, want)
		})
	}
}

// awaitCompaction waits until the node's log no longer reaches back to index.
func awaitCompaction(t *testing.T, n *testNode, index uint64) {
	t.Helper()
	await(t, "a snapshot", func() bool { return must(n.store.log.FirstIndex())(t) > index })
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
