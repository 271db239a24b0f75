package main

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/receiver"
)

func startReceiver(t *testing.T, args ...string) *running {
	r := background(t, append([]string{"receive", "--linger=100ms"}, args...)...)
	r.prints(1, "worker started")
	return r
}

func TestCommandsReachAReceiverThroughItsSocket(t *testing.T) {
	kafka := sandbox(t)
	state := filepath.Join(t.TempDir(), strings.Repeat("too-long-for-an-address", 6))
	if runtime.GOOS == "windows" { // where a link takes a privilege
		state = "state"
	}
	noError(t, os.MkdirAll(state, 0o755))
	writeFile(t, filepath.Join(state, "run/socket"), "left by a crash")
	r := startReceiver(t, "out", "--state-dir", state, "--topic=files", "--token=not-asked-for-here")
	if info, err := os.Stat(filepath.Join(state, "run")); runtime.GOOS != "windows" && (err != nil || info.Mode().Perm() != 0o700) {
		t.Errorf("the socket's folder is %v (error: %v)", info, err)
	}

	writeFile(t, "in/b.txt", "world!")
	lines := strings.Split(succeeds(t, "send", "--wait", "--topic=files", "in"), "\n")
	slices.Sort(lines)
	if got := strings.Join(lines, "|"); !regexp.MustCompile(`^\|published a.txt\|published b.txt\|total: 2 files \(11 B\) in [\dm.]+s$`).MatchString(got) {
		t.Errorf("send printed %q, want a line for each file and a total", got)
	}
	since := time.Now().Format(time.RFC3339Nano)
	if got := succeeds(t, "send", "-v", "--wait", "--topic=files", "--prefix=later", "in/a.txt"); fileLines(got) != "sent later/a.txt (5 B)\npublished later/a.txt\n" {
		t.Errorf("send -v printed %q", got)
	}
	if got := succeeds(t, "files", "--state-dir", state, "--since", since); !strings.Contains(got, "later/a.txt") || strings.Contains(got, "b.txt") {
		t.Errorf("files --since printed:\n%s", got)
	}
	if got := succeeds(t, "files", "--state-dir", state, "--since=1d"); strings.Count(got, ".txt") != 3 {
		t.Errorf("files --since 1d printed:\n%s", got)
	}
	succeeds(t, "status", "--state-dir", state)
	succeeds(t, "verify", "--all", "--state-dir", state)
	wantOneLine(t, exitFailed, "its own flags set its pipeline", "pipeline", "set", "--group=other", "--state-dir", state)

	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.ListenAddrs()...))
	noError(t, err)
	defer client.Close()
	noError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "files", Value: []byte("no chunk")}).FirstErr())
	eventually(t, "the dead letter", func() bool {
		return strings.Contains(succeeds(t, "dead-letters", "list", "--json", "--state-dir", state), `"total": 1`)
	})

	r.stop()
	wantOneLine(t, exitFailed, "is not running", "status", "--state-dir", state)
	wantOneLine(t, exitFailed, "no receiver's state directory", "status", "--state-dir", "in")
	if got := succeeds(t, "dead-letters", "list", "--json", "--topic=files", "--state-dir", state); !strings.Contains(got, `"total": 1`) {
		t.Errorf("for a stopped receiver it printed %s", got)
	}
}

func TestTheRunningReceiverIsFound(t *testing.T) {
	sandbox(t)
	root, err := config.DefaultStateDir("")
	noError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	defer listener.Close()
	choose := func(coordinator string) (receiver.Local, error) {
		var f targetFlags
		f.Coordinators = config.List{"http://" + coordinator}
		return f.choose(t.Context(), receiver.Running(t.Context(), root))
	}
	const nowhere = "127.0.0.1:0" // which nothing can listen at

	succeeds(t, "send", "in") // whose state directory is no receiver's
	first := startReceiver(t, "first")
	if found, err := choose(listener.Addr().String()); found != "" || err != nil {
		t.Errorf("chose %q (error: %v), though a coordinator is at the default address", found, err)
	}
	startReceiver(t, "second")
	if _, err := choose(nowhere); !errors.As(err, new(config.UsageError)) || !strings.Contains(err.Error(), "/first") || !strings.Contains(err.Error(), "/second") {
		t.Errorf("with two receivers: %v", err)
	}
	first.stop()
	found, err := choose(nowhere)
	noError(t, err)
	if got := succeeds(t, "pipeline", "show", "--state-dir", string(found)); !strings.Contains(got, "/second") {
		t.Errorf("chose the receiver of:\n%s", got)
	}
}

func TestAReceiverWithoutASocketReceives(t *testing.T) {
	sandbox(t)
	writeFile(t, "state/run", "a file in the folder's place")
	startReceiver(t, "out", "--state-dir=state").prints(1, "the receiver has no socket")
	succeeds(t, "send", "--wait", "in")
}
