package system

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/source/event"
)

// executing has leases that a slow machine cannot let expire, which would repeat a run.
func executing(flags []string) rig.Config {
	return rig.Config{Workers: 1, WorkerFlags: flags, CoordinatorFlags: []string{"--lease", "1m"}}
}

func TestExecutorsGetAHostileNameAsData(t *testing.T) {
	h := newHook(t, accept)
	script := `/bin/sh -c 'cat > event.json; printf %s "$CHUNKLINE_FILE_PATH" > path.txt; env > env.txt'`
	p := start(t, executing(h.flags("--on-published-exec", script)))
	f := small("-rf $(touch marker) `touch marker`; touch marker '\" | touch marker & *")
	p.deliver(f)
	p.told()

	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(p.Dir, name))
		must(t, err)
		return string(data)
	}
	e, err := event.Decode([]byte(read("event.json")))
	must(t, err)
	if posted := h.runs(f.Path); len(posted) != 1 || posted[0].ID != e.ID || e.Subject != f.Path || read("path.txt") != f.Path {
		t.Errorf("the program got %+v and %q, and the webhook %+v", e, read("path.txt"), posted)
	}
	if _, err := os.Stat(filepath.Join(p.Dir, "marker")); err == nil {
		t.Error("the name was run as a command")
	}
	mentions(t, read("env.txt"), "CHUNKLINE_EVENT_ID="+e.ID, "CHUNKLINE_FILE_SIZE=2500")
	if strings.Contains(read("env.txt"), "CHUNKLINE_COORDINATORS") {
		t.Error("the program got the worker's settings")
	}
}

func TestExecutorsTimeOut(t *testing.T) {
	h := newHook(t, func(ctx context.Context, _ string, _ int) int {
		<-ctx.Done()
		return http.StatusOK
	})
	p := start(t, executing(h.flags("--on-published-exec", "/bin/sleep 600", "--executor-timeout", "200ms")))
	p.deliver(small("slow"))
	s := p.awaitStatus("both to be tried again", func(s api.Status) bool {
		return len(s.Runs.Failures) == 2 && s.Runs.Failures[0].Attempts > 1 && s.Runs.Failures[1].Attempts > 1
	})
	for _, run := range s.Runs.Failures {
		mentions(t, run.Error, "timed out after 200ms")
	}
	must(t, p.Workers()[0].Stop(stopLimit))
}

func TestExecutorsKeepToTheirConcurrency(t *testing.T) {
	const bound, files = 2, 8
	var running atomic.Int32
	open := make(chan struct{})
	h := newHook(t, func(ctx context.Context, _ string, _ int) int {
		if n := running.Add(1); n > bound {
			t.Errorf("%d executors run at once", n)
		}
		defer running.Add(-1)
		select {
		case <-open:
		case <-ctx.Done():
		}
		return http.StatusOK
	})
	p := start(t, executing(h.flags("--executor-concurrency", fmt.Sprint(bound))))
	for i := range files {
		p.deliver(small(fmt.Sprint(i)))
	}
	p.caughtUp()
	p.awaitStatus("the bound to be reached", func(s api.Status) bool { return s.Runs.Pending == files && running.Load() == bound })
	close(open)
	p.told()
	if got := h.all(); len(got) != files || distinctIDs(got) != files {
		t.Errorf("got %d runs of %d events, want %d", len(got), distinctIDs(got), files)
	}
}

func TestExecutorThatKeepsFailing(t *testing.T) {
	t.Parallel()
	// Under at-most-once nothing but the operator's retry runs it again.
	for guarantee, attempts := range map[string]int{exactlyOnce: 2, atMostOnce: 1} {
		t.Run(guarantee, func(t *testing.T) {
			var fixed sync.Map
			h := newHook(t, func(_ context.Context, path string, _ int) int {
				if _, ok := fixed.Load(path); ok || path == "good" {
					return http.StatusOK
				}
				return http.StatusInsufficientStorage
			})
			p := start(t, executing(h.flags("--guarantee", guarantee, "--executor-concurrency", "1")))
			p.deliver(small("retried"), small("dropped"))
			retried := p.awaitEvents(&h.eventLog, attempts, event.TypePublished, "retried")[0].ID
			dropped := p.awaitEvents(&h.eventLog, attempts, event.TypePublished, "dropped")[0].ID
			p.deliver(small("good"))
			p.awaitStatus("the good file to pass", func(s api.Status) bool { return s.Runs.Pending == 2 && s.Runs.Failing == 2 })
			for _, command := range []string{"status", "executors"} {
				mentions(t, p.run(0, command).Stdout, retried, dropped, "webhook", "507", "no room for retried")
			}
			p.awaitMetric(p.leader().Server, "chunkline_executor_runs", "failing", 2)

			mentions(t, p.run(0, "executors", "drop", dropped).Stdout, "dropped 1")
			mentions(t, p.run(1, "executors", "retry", dropped).Stderr, "no failing run")
			mentions(t, p.run(0, "executors", "retry", retried).Stdout, "retrying 1")
			p.awaitEvents(&h.eventLog, attempts+1, event.TypePublished, "retried")
			p.awaitStatus("the retry to fail", func(s api.Status) bool { return s.Runs.Failing == 1 && s.Runs.Failures[0].Attempts > attempts })
			fixed.Store("retried", true)
			p.run(0, "executors", "retry", "--all")
			p.told()
			if runs := h.runs("retried"); distinctIDs(runs) != 1 || len(h.runs("good")) != 1 {
				t.Errorf("want one id for all retries, and one run for the good file: %+v", h.all())
			}
		})
	}
}
