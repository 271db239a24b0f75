package system

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

const (
	// patience bounds a whole test. It is far more than any needs, even on busy cores.
	patience       = 4 * time.Minute
	sessionTimeout = 6 * time.Second
	partitions     = 3
	// stopLimit is what a process is promised to need after SIGTERM.
	stopLimit = 10 * time.Second
)

// pipeline is a rig whose failures end the test.
type pipeline struct {
	*rig.Pipeline
	t   *testing.T
	ctx context.Context
}

// start makes the test parallel and gives it a pipeline with short timers, which c may override.
func start(t *testing.T, c rig.Config) *pipeline {
	t.Helper()
	t.Parallel()
	return launch(t, patience, brisk(c))
}

func brisk(c rig.Config) rig.Config {
	c.Partitions = cmp.Or(c.Partitions, partitions)
	c.CoordinatorFlags = rig.Override([]string{"--lease", "4s"}, c.CoordinatorFlags)
	c.WorkerFlags = rig.Override([]string{"--linger", "500ms", "--session-timeout", sessionTimeout.String()}, c.WorkerFlags)
	return c
}

// patientStripes keeps a slow machine from turning parts into segments.
var patientStripes = []string{"--linger", "1m"}

func launch(t *testing.T, limit time.Duration, c rig.Config) *pipeline {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	c.Program, c.Dir, c.Services = program, t.TempDir(), cmp.Or(c.Services, servers)
	running, err := rig.Start(ctx, c)
	must(t, err)
	t.Cleanup(func() {
		if err := running.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(running.Logs())
		}
	})
	return &pipeline{running, t, ctx}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func (p *pipeline) await(what string, check func() error) {
	p.t.Helper()
	must(p.t, p.Await(p.ctx, what, check))
}

func (p *pipeline) awaitStatus(what string, ok func(api.Status) bool) api.Status {
	p.t.Helper()
	status, err := p.AwaitStatus(p.ctx, what, ok)
	must(p.t, err)
	return status
}

func (p *pipeline) status() api.Status {
	p.t.Helper()
	return p.awaitStatus("a leader", func(s api.Status) bool { return s.Leader != "" })
}

func (p *pipeline) leader() *rig.Coordinator {
	p.t.Helper()
	leader, err := p.AwaitLeader(p.ctx)
	must(p.t, err)
	return leader
}

func (p *pipeline) caughtUp() {
	p.t.Helper()
	must(p.t, p.AwaitCaughtUp(p.ctx))
}

func (p *pipeline) quiet() {
	p.t.Helper()
	must(p.t, p.AwaitQuiet(p.ctx))
}

// awaitReadiness waits for a status from /readyz, with a body that mentions reason.
func (p *pipeline) awaitReadiness(server rig.Server, want int, reason string) {
	p.t.Helper()
	p.await(fmt.Sprintf("%s/readyz to say %s %s", server.URL, http.StatusText(want), reason), func() error {
		status, body, err := server.Get(p.ctx, "/readyz")
		if err == nil && (status != want || !strings.Contains(body, reason)) {
			return fmt.Errorf("%d %s", status, body)
		}
		return err
	})
}

func (p *pipeline) addWorker(flags ...string) *rig.Worker {
	p.t.Helper()
	w, err := p.AddWorker(flags...)
	must(p.t, err)
	return w
}

// scale starts workers or stops the newest, and waits until n share the partitions.
func (p *pipeline) scale(n int) {
	p.t.Helper()
	for len(p.Workers()) < n {
		p.addWorker()
	}
	for _, w := range p.Workers()[n:] {
		must(p.t, w.Stop(stopLimit))
	}
	must(p.t, p.AwaitWorkers(p.ctx, n))
}

// run runs a command that must end with the given status.
func (p *pipeline) run(status int, command string, args ...string) rig.Result {
	p.t.Helper()
	result, err := p.Run(p.ctx, command, args...)
	must(p.t, err)
	if result.Status != status {
		p.t.Fatalf("%s %q ended with status %d, want %d\n%s%s", command, args, result.Status, status, result.Stdout, result.Stderr)
	}
	return result
}

// awaitAnswer repeats a command until it succeeds and prints a text.
func (p *pipeline) awaitAnswer(text, command string, args ...string) {
	p.t.Helper()
	p.await(fmt.Sprintf("%s to print %q", command, text), func() error {
		result, err := p.Run(p.ctx, command, args...)
		if err == nil && (result.Status != 0 || !strings.Contains(result.Stdout, text)) {
			return fmt.Errorf("status %d: %s%s", result.Status, result.Stdout, result.Stderr)
		}
		return err
	})
}

func (p *pipeline) produce(records ...[]*kgo.Record) {
	p.t.Helper()
	must(p.t, p.Produce(p.ctx, slices.Concat(records...)...))
}

// members lists the ids of the group's members.
func (p *pipeline) members() (ids []string) {
	p.t.Helper()
	groups, err := p.Admin.DescribeGroups(p.ctx, p.Group)
	must(p.t, cmp.Or(err, groups.Error()))
	for _, m := range groups[p.Group].Members {
		ids = append(ids, m.MemberID)
	}
	return ids
}

// deleteRecords does what retention would to the records below an offset.
func (p *pipeline) deleteRecords(partition int32, below int64) {
	p.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.Topic, partition, below, -1)
	deleted, err := p.Admin.DeleteRecords(p.ctx, offsets)
	must(p.t, cmp.Or(err, deleted.Error()))
}
