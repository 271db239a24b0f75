package system

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chunkline/deploy/testing/rig"
)

// receiver is `chunkline receive` across its restarts. It takes the place of a pipeline's
// coordinator, whose address it listens on, so the pipeline's API and commands reach it.
type receiver struct {
	*pipeline
	server   rig.Server
	process  *rig.Process // the latest
	dest     string
	stateDir string
	env      []string
	wrapper  []string // a command that ends by executing its further arguments
}

var briskReceiver = []string{"--lease", "4s", "--session-timeout", sessionTimeout.String(), "--linger", "500ms"}

// newReceiver makes the test parallel. The receiver has yet to be started.
func newReceiver(t *testing.T, c rig.Config) *receiver {
	t.Helper()
	p := start(t, c)
	p.Coordinators[0].Kill()
	r := &receiver{pipeline: p, server: p.Coordinators[0].Server, dest: p.Directory, stateDir: filepath.Join(p.Dir, "state"), env: p.kafkaEnv()}
	if !c.Directory {
		r.dest, r.env = "s3://"+p.Bucket, append(r.env, servers.S3.Env()...)
	}
	return r
}

// kafkaEnv names the brokers and the topic, and nothing of S3.
func (p *pipeline) kafkaEnv() []string {
	return append(servers.Kafka.Env(), "CHUNKLINE_TOPIC="+p.Topic)
}

// plain starts a command with kafkaEnv.
func (p *pipeline) plain(args ...string) *rig.Process {
	p.t.Helper()
	process, err := p.Spawn(args[0], program, p.kafkaEnv(), args...)
	must(p.t, err)
	return process
}

// exits waits for a process to end with status 1, and to give a reason.
func (p *pipeline) exits(process *rig.Process, reason ...string) {
	p.t.Helper()
	result, err := process.Result(p.ctx)
	must(p.t, err)
	if mentions(p.t, result.Stderr, reason...); result.Status != 1 {
		p.t.Errorf("%s ended with status %d, want 1", process.Name, result.Status)
	}
}

func (r *receiver) spawn(flags ...string) *rig.Process {
	r.t.Helper()
	own := []string{program, "receive", r.dest, "--state-dir", r.stateDir, "--group", r.Group, "--listen", strings.TrimPrefix(r.server.URL, "http://")}
	args := slices.Concat(r.wrapper, rig.Override(own, briskReceiver, flags))
	var err error
	r.process, err = r.Spawn("receive", args[0], r.env, args[1:]...)
	must(r.t, err)
	return r.process
}

func (r *receiver) start(flags ...string) {
	r.t.Helper()
	r.spawn(flags...)
	r.awaitReadiness(r.server, http.StatusOK, "")
}

func (r *receiver) stop() {
	r.t.Helper()
	must(r.t, r.process.Stop(stopLimit))
}

// leftovers lists what unfinished files keep in the directory.
func (p *pipeline) leftovers() (names []string) {
	for _, pattern := range []string{"uploads/*", "staging/*/*", "drafts/*"} {
		found, err := filepath.Glob(filepath.Join(p.Directory, ".chunkline", pattern))
		must(p.t, err)
		names = append(names, found...)
	}
	return names
}

func (p *pipeline) awaitNoLeftovers() {
	p.t.Helper()
	p.await("the directory to be cleaned up", func() error {
		if names := p.leftovers(); len(names) > 0 {
			return fmt.Errorf("it has %q", names)
		}
		return nil
	})
}

// listeningPorts returns the rows of the kernel's TCP tables on which a process listens.
func listeningPorts(t *testing.T, process *rig.Process) (rows []string) {
	t.Helper()
	const listen = "0A"
	tcp, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		t.Skip(err)
	}
	tcp6, _ := os.ReadFile("/proc/net/tcp6") // IPv6 may be off
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", process.PID()))
	must(t, err)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have been closed
		open[target] = true
	}
	for row := range bytes.Lines(slices.Concat(tcp, tcp6)) {
		if fields := strings.Fields(string(row)); len(fields) > 9 && fields[3] == listen && open["socket:["+fields[9]+"]"] {
			rows = append(rows, string(row))
		}
	}
	return rows
}
