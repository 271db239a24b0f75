//go:build upgrade

package upgrade

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
)

const (
	// patience bounds a whole test. It is far more than any needs, even on busy cores.
	patience  = 8 * time.Minute
	stopLimit = 10 * time.Second
)

// pipeline is a rig whose failures end the test, and which can mix two releases.
type pipeline struct {
	*rig.Pipeline
	t   *testing.T
	ctx context.Context

	runs    map[*rig.Coordinator]release
	sent    map[string][]byte // what must be at each path in the end
	samples []sample
}

// startReleased starts a pipeline of released processes.
func startReleased(t *testing.T, c rig.Config) *pipeline {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	c.Program, c.Dir, c.Services, c.Partitions = released.chunkline, t.TempDir(), servers, 4
	c.CoordinatorFlags = []string{"--lease", "4s"}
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
	p := &pipeline{Pipeline: running, t: t, ctx: ctx, runs: map[*rig.Coordinator]release{}, sent: map[string][]byte{}}
	for _, c := range p.Coordinators {
		p.runs[c] = released
	}
	return p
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
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func (p *pipeline) await(what string, check func() error) {
	p.t.Helper()
	must(p.t, p.Await(p.ctx, what, check))
}

func (p *pipeline) awaitStatus(what string, ok func(api.Status) bool) api.Status {
	p.t.Helper()
	status, err := p.AwaitStatus(p.ctx, what, func(s api.Status) bool { return s.Leader != "" && ok(s) })
	must(p.t, err)
	return status
}

func (p *pipeline) status() api.Status {
	p.t.Helper()
	return p.awaitStatus("a leader", func(api.Status) bool { return true })
}

// run runs a command of one release, which must end with the given status, and returns all its output.
func (p *pipeline) run(r release, status int, command string, args ...string) string {
	p.t.Helper()
	p.UseProgram(r.chunkline)
	result, err := p.Run(p.ctx, command, args...)
	must(p.t, err)
	if result.Status != status {
		p.t.Fatalf("the %s %s %q gave %+v, want status %d", r.name, command, args, result, status)
	}
	return result.Stdout + result.Stderr
}

// restart stops a coordinator as an operator would, and starts it as the given release.
func (p *pipeline) restart(c *rig.Coordinator, r release) {
	p.t.Helper()
	must(p.t, c.Stop(stopLimit))
	p.UseProgram(r.chunkline)
	must(p.t, c.Restart())
	p.runs[c] = r
	p.awaitReady(c.Server)
}

func (p *pipeline) awaitReady(server rig.Server) {
	p.t.Helper()
	p.await(server.URL+" to be ready", func() error {
		status, body, err := server.Get(p.ctx, "/readyz")
		if err == nil && status != http.StatusOK {
			return errors.New(body)
		}
		return err
	})
}

func (p *pipeline) lead(c *rig.Coordinator) {
	p.t.Helper()
	p.run(released, 0, "cluster", "transfer-leader", c.ID)
}

func (p *pipeline) addWorker(r release) *rig.Worker {
	p.t.Helper()
	p.UseProgram(r.chunkline)
	w, err := p.AddWorker()
	must(p.t, err)
	return w
}

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// write makes a file that must arrive at path, and returns its local name.
func (p *pipeline) write(path string, size int) string {
	p.t.Helper()
	name := filepath.Join(p.Dir, "files", path)
	p.sent[path] = random(size)
	must(p.t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(p.t, os.WriteFile(name, p.sent[path], 0o644))
	return name
}

// send runs the sender of the given name, and waits for its receipts.
func (p *pipeline) send(r release, sender string, args ...string) {
	p.t.Helper()
	p.UseProgram(r.chunkline)
	process, err := p.StartSender(sender, "send", append(args, "--wait")...)
	must(p.t, err)
	must(p.t, process.Succeed(p.ctx))
}

func (p *pipeline) everyFileArrives() {
	p.t.Helper()
	for path := range p.sent {
		p.arrives(path)
	}
}

func (p *pipeline) arrives(path string) {
	p.t.Helper()
	p.await(path+" to arrive", func() error {
		got, err := p.Read(p.ctx, path)
		if err == nil && !bytes.Equal(got, p.sent[path]) {
			return fmt.Errorf("it has %d bytes that are not the %d sent", len(got), len(p.sent[path]))
		}
		return err
	})
}
