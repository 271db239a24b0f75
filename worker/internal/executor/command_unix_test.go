//go:build unix

package executor

import (
	"context"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestCommandGetsTheEventAsData(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("CHUNKLINE_TOKEN", "hush")
	t.Setenv("OTHER", "kept")
	n := notice(t, "$(touch marker); `touch marker` '\"")
	if err := run(t, Config{Command: `sh -c '{ cat; env; echo "$0"; } > seen' "two $OTHER"`}, n); err != nil {
		t.Fatal(err)
	}
	seen, _ := os.ReadFile("seen")
	for _, line := range []string{
		string(n.Body), "two $OTHER", "OTHER=kept", "CHUNKLINE_EVENT_ID=" + n.Id, "CHUNKLINE_EVENT_TYPE=chunkline.file.published",
		"CHUNKLINE_FILE_PATH=" + n.Path, "CHUNKLINE_FILE_URL=s3://bucket/" + n.Path, "CHUNKLINE_FILE_ID=ID",
		"CHUNKLINE_FILE_SIZE=7", "CHUNKLINE_FILE_SHA256=ab", "CHUNKLINE_FILE_SOURCE=edge",
	} {
		if !strings.Contains("\n"+string(seen), "\n"+line+"\n") {
			t.Errorf("the command did not see %q", line)
		}
	}
	if _, err := os.Stat("marker"); err == nil || strings.Contains(string(seen), "hush") {
		t.Error("the name was run, or the worker's settings were passed on")
	}
}

func TestCommandFailsWithTheEndOfWhatItSaid(t *testing.T) {
	err := run(t, Config{Command: `sh -c 'yes noise | head -n 50000 >&2; echo the cause >&2; exit 3'`}, notice(t, "f"))
	fails(t, err, "exit status 3")
	fails(t, err, "the cause")
	fails(t, run(t, Config{Command: "sleep 600", Timeout: 50 * time.Millisecond}, notice(t, "f")), "timed out after 50ms")
}

func TestCommandIsKilledWithItsChildren(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := syscall.Mkfifo("alive", 0o600); err != nil {
		t.Fatal(err)
	}
	set, err := New(Config{Command: `sh -c 'sleep 120 > alive & wait'`, Timeout: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	n, ended := notice(t, "f"), make(chan error)
	go func() { ended <- set.Run(ctx, "exec", n) }()
	alive, err := os.Open("alive") // returns once the child has the other end
	if err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	cancel()
	fails(t, <-ended, "killed")
	_ = alive.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(alive); err != nil {
		t.Errorf("the child lives on: %v", err)
	}
}
