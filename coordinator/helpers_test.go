package coordinator_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"chunkline/cluster"
	"chunkline/coordinator"
	"chunkline/coordinator/api"
	"chunkline/coordinator/api/wire"
	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
	"chunkline/source/chunk"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for elections and leases, so more run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	// net/http lingers for half a second on a connection whose body it has refused.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("net/http.(*conn).closeWriteAndWait"))
}

// node is a coordinator in this process.
type node struct {
	config coordinator.Config
	listen string
	stop   func()
}

type testCluster struct {
	*testing.T
	nodes   []*node
	network *faults.Peers
	api     *api.Client
}

func startCluster(t *testing.T, size int, adjust ...func(*coordinator.Config)) *testCluster {
	c := &testCluster{T: t, network: &faults.Peers{}}
	t.Cleanup(c.network.Close)
	var peers []cluster.Peer
	for i := range size {
		n, id := &node{listen: must(services.FreeAddr())(t)}, fmt.Sprint("c", i+1)
		c.nodes, peers = append(c.nodes, n), append(peers, cluster.Peer{ID: id, Address: must(c.network.Add(id, n.listen))(t)})
	}
	for i, n := range c.nodes {
		n.config = coordinator.Config{
			Node:     cluster.Config{ID: peers[i].ID, Dir: t.TempDir(), Peers: peers, ElectionTimeout: 500 * time.Millisecond, SnapshotEntries: 1000},
			Settings: coordinator.DefaultSettings(), Log: slog.New(slog.DiscardHandler),
		}
		n.config.Settings.Lease = time.Hour
		for _, f := range adjust {
			f(&n.config)
		}
		n.start(t)
	}
	c.api = c.client(c.nodes...)
	c.leader()
	return c
}

func (n *node) start(t *testing.T) {
	listener, ended := must(net.Listen("tcp", n.listen))(t), make(chan error)
	ctx, cancel := context.WithCancel(context.Background())
	go func() { ended <- coordinator.Run(ctx, n.config, listener) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		check(t, <-ended)
	})
	t.Cleanup(n.stop)
}

// ask makes a plain HTTP request of this node alone.
func (n *node) ask(t *testing.T, method, route, body string, header http.Header) (int, string) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, "http://"+n.listen+route, strings.NewReader(body)))(t)
	request.Header, request.Close = header, true
	if header == nil {
		request.Header = http.Header{}
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

func (c *testCluster) client(nodes ...*node) *api.Client {
	var urls []string
	for _, n := range nodes {
		urls = append(urls, "http://"+n.listen)
	}
	client := must(api.NewClient(urls))(c.T)
	c.Cleanup(client.Close)
	return client
}

func (c *testCluster) status(what string, ok func(api.Status) bool) (s api.Status) {
	c.Helper()
	await(c.T, what, func() (err error) {
		if s, err = c.api.Status(c.Context()); err == nil && !ok(s) {
			return fmt.Errorf("%+v", s)
		}
		return err
	})
	return s
}

func (c *testCluster) leader() *node {
	c.Helper()
	s := c.status("a leader", func(s api.Status) bool { return s.Leader != "" })
	return c.nodes[slices.IndexFunc(c.nodes, func(n *node) bool { return n.config.Node.ID == s.Leader })]
}

func (c *testCluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

// kill stops a node without letting it hand over.
func (c *testCluster) kill(n *node) {
	c.network.Isolate(n.config.Node.ID)
	n.stop()
}

// worker speaks for a worker. Like one, it repeats an op until it is answered.
type worker struct {
	*testing.T
	name  string
	link  *api.Link
	terms *wire.Terms
}

func join(t *testing.T, client *api.Client, name string) *worker {
	w := &worker{T: t, name: name}
	await(t, name+" to join", func() (err error) {
		w.link, w.terms, err = client.Join(t.Context(), name, &wire.Pipeline{Topics: []string{"t"}, Group: "g", Staging: "s3://b/s", Dest: "s3://b/d"})
		return err
	})
	t.Cleanup(w.link.Close)
	return w
}

func (w *worker) submit(op *wire.Op) (result *wire.Result) {
	w.Helper()
	var err error
	await(w.T, "an answer", func() error {
		result, err = w.link.Submit(w.Context(), op)
		if _, refused := errors.AsType[*wire.Refusal](err); refused {
			return nil
		}
		return err
	})
	check(w.T, err)
	return result
}

// report describes the nth generation of a path, a file of one chunk.
func report(path string, n int) *wire.Report {
	key := wire.NewKey(chunk.Generation{Path: path, Created: time.Unix(1_700_000_000+int64(n), 0), ID: fmt.Sprint("g", n)})
	return &wire.Report{
		File:    &wire.File{Key: key, ChunkSize: 1000, Size: new(int64(10)), Source: "sender", End: &wire.End{Chunks: 1, Crc: 7}},
		Extents: []*wire.Extent{{Crcs: []uint64{7}, Origin: &wire.Origin{Topic: "t", First: int64(n), Last: int64(n)}}},
	}
}

func whole(r *wire.Report, request uint64) *wire.Op {
	return &wire.Op{Kind: &wire.Op_Whole{Whole: &wire.Whole{Report: r, Request: request}}}
}

func confirm(token uint64) *wire.Op {
	return &wire.Op{Kind: &wire.Op_Confirm{Confirm: &wire.Confirm{Token: token}}}
}

func written(token uint64, key *wire.Key) *wire.Op {
	return &wire.Op{Kind: &wire.Op_Finish{Finish: &wire.Finish{Token: token, Key: key, Outcome: &wire.Finish_Written{Written: &wire.Written{}}}}}
}

// lease submits an op that must be granted one task.
func (w *worker) lease(op *wire.Op) *wire.Task {
	w.Helper()
	tasks := w.submit(op).Tasks
	if len(tasks) != 1 {
		w.Fatalf("%s was granted %v, want one task", w.name, tasks)
	}
	return tasks[0]
}

func (w *worker) publish(r *wire.Report) {
	w.Helper()
	token := w.lease(whole(r, 1)).Token
	w.submit(confirm(token))
	w.submit(written(token, r.File.Key))
}

func await(t *testing.T, what string, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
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
