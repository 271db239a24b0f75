package services

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestFailedStartShowsTheLog(t *testing.T) {
	cmd := serverCommand(t.TempDir(), "sh", "-c", "seq 10000; echo disk is full >&2; exit 3")
	_, err := launch(t.Context(), cmd, func(context.Context) error { return errors.New("not ready") })
	if err == nil {
		t.Fatal("a server that exited counts as started")
	}
	for _, want := range []string{"exit status 3", "not ready", "10000\ndisk is full"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}

func TestChildDiesWithItsParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	const envLog = "CHUNKLINE_TEST_PARENT_LOG"
	if log := os.Getenv(envLog); log != "" {
		cmd := exec.Command("sh", "-c", "echo started; exec sleep 60")
		cmd.Stdout = os.Stdout
		child, err := Spawn(cmd, log)
		check(t, err)
		check(t, child.Wait())
		return
	}

	// Parent and child share a pipe, which ends only when both are gone.
	reader, writer, err := os.Pipe()
	check(t, err)
	defer reader.Close()
	log := filepath.Join(t.TempDir(), "log")
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), envLog+"="+log)
	cmd.Stdout = writer
	parent, err := Spawn(cmd, log)
	writer.Close()
	check(t, err)
	defer parent.Kill()

	check(t, reader.SetReadDeadline(time.Now().Add(30*time.Second)))
	if line, err := bufio.NewReader(reader).ReadString('\n'); line != "started\n" {
		t.Fatalf("read %q, %v\n%s", line, err, parent.LogTail())
	}
	parent.Kill()
	if _, err := io.ReadAll(reader); err != nil {
		t.Fatalf("the child outlived its parent: %v", err)
	}
}

func TestFreePortStaysReserved(t *testing.T) {
	port, err := FreePort()
	check(t, err)
	if low, high := ephemeralRange(); port >= low && port <= high {
		t.Errorf("port %d is ephemeral", port)
	}
	for range 2 {
		listener, err := net.Listen("tcp", loopback(port))
		check(t, err)
		if canBind(port) {
			t.Error("a port with a listener counts as free")
		}
		listener.Close()
		runtime.GC()
		if reserve(port) {
			t.Error("the port was handed out again while nothing listened on it")
		}
	}
}
