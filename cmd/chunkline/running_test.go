package main

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// running is a command that goes on in the background. Its output and its log are kept together.
type running struct {
	t    *testing.T
	stop func() (status int)

	mu     sync.Mutex
	output strings.Builder
}

func background(t *testing.T, args ...string) *running {
	ctx, cancel := context.WithCancel(t.Context())
	r, ended := &running{t: t}, make(chan int, 1)
	go func() { ended <- run(ctx, args, r, r) }()
	r.stop = sync.OnceValue(func() int {
		cancel()
		return <-ended
	})
	t.Cleanup(func() {
		if status := r.stop(); status != exitDone || t.Failed() {
			t.Errorf("%q ended with %d:\n%s", args, status, r)
		}
	})
	return r
}

func (r *running) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.Write(p)
}

func (r *running) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.String()
}

// prints waits until the command has printed or logged a text so many times.
func (r *running) prints(times int, text string) {
	r.t.Helper()
	eventually(r.t, text, func() bool { return strings.Count(r.String(), text) >= times })
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	limit, poll := time.After(2*time.Minute), time.Tick(10*time.Millisecond)
	for !condition() {
		select {
		case <-limit:
			t.Fatalf("gave up waiting for %q", what)
		case <-poll:
		}
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// succeeds runs a command, and returns what it prints.
func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	status, stdout, stderr := invoke(t, args...)
	if status != exitDone {
		t.Fatalf("%q: got %d, %q, %q", args, status, stdout, stderr)
	}
	return stdout
}

// fileLines returns what send has printed without its total, whose time varies.
func fileLines(stdout string) string {
	lines, _, _ := strings.Cut(stdout, "total: ")
	return lines
}
