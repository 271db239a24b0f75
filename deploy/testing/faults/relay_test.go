package faults_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"chunkline/deploy/testing/faults"
)

const switching = "HTTP/1.1 101 Switching Protocols\r\n\r\n"

// startNode serves HTTP, and echoes on a connection that was upgraded as Raft's are.
func startNode(t *testing.T) (addr string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/raft" {
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, switching)
		_, _ = io.Copy(conn, buffered.Reader)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// answers says whether the other end sends want. Silence fails the test: a cut must be felt.
func answers(t *testing.T, conn net.Conn, want string) bool {
	t.Helper()
	check(t, conn.SetReadDeadline(time.Now().Add(30*time.Second)))
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection neither answers nor ends")
	}
	return err == nil && string(got) == want
}

func dialRaft(t *testing.T, from, addr string) (conn net.Conn, upgraded bool) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "GET /raft HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: chunkline-raft\r\nChunkline-Node: %s\r\n\r\n", addr, from)
	return conn, answers(t, conn, switching)
}

func echoes(t *testing.T, conn net.Conn) bool {
	t.Helper()
	fmt.Fprint(conn, "ping")
	return answers(t, conn, "ping")
}

func TestIsolationCutsOnlyThatNodesRaftConnections(t *testing.T) {
	var peers faults.Peers
	defer peers.Close()
	addrs := map[string]string{}
	for _, id := range []string{"a", "b", "c"} {
		addr, err := peers.Add(id, startNode(t))
		check(t, err)
		addrs[id] = addr
	}
	type route struct{ from, to string }
	conns := map[route]net.Conn{}
	for _, r := range []route{{"a", "b"}, {"b", "a"}, {"a", "c"}, {"c", "a"}, {"b", "c"}, {"c", "b"}} {
		conn, upgraded := dialRaft(t, r.from, addrs[r.to])
		if !upgraded {
			t.Fatalf("%v is closed before the isolation", r)
		}
		conns[r] = conn
	}

	peers.Isolate("a")
	for r, conn := range conns {
		want := r.from != "a" && r.to != "a"
		if got := echoes(t, conn); got != want {
			t.Errorf("old connection %v open: %v, want %v", r, got, want)
		}
		if _, got := dialRaft(t, r.from, addrs[r.to]); got != want {
			t.Errorf("new connection %v open: %v, want %v", r, got, want)
		}
	}
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+addrs["a"]+"/v1/status", nil)
		check(t, err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Errorf("%s to the isolated node: %s", method, response.Status)
		}
	}

	peers.Heal("a")
	for r := range conns {
		if conn, _ := dialRaft(t, r.from, addrs[r.to]); !echoes(t, conn) {
			t.Errorf("%v is closed after healing", r)
		}
	}
}
