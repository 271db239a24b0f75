package system

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// dev runs chunkline-dev on one directory.
type dev struct {
	rig.ProcessGroup
	t            *testing.T
	ctx          context.Context
	program, dir string
	ports        []string // as flags
}

func newDev(t *testing.T) *dev {
	built, err := rig.Build(t.Context(), t.TempDir(), "chunkline-dev", rig.Racing())
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	d := &dev{ProcessGroup: rig.ProcessGroup{Dir: t.TempDir()}, t: t, ctx: ctx, program: built, dir: t.TempDir()}
	t.Cleanup(func() {
		cancel()
		if err := d.Close(); err != nil || t.Failed() {
			t.Error(err, d.Logs())
		}
	})

	// Left to itself it would take the well-known ports.
	var ports [5]int
	for i := range ports {
		ports[i], err = services.FreePort()
		must(t, err)
	}
	d.ports = []string{fmt.Sprint("--kafka-port=", ports[0]), fmt.Sprint("--s3-port=", ports[1]), fmt.Sprintf("--coordinator-ports=%d,%d,%d", ports[2], ports[3], ports[4])}
	return d
}

func (d *dev) spawn() *rig.Process {
	d.t.Helper()
	process, err := d.Spawn("dev", d.program, nil, append([]string{"--dir", d.dir}, d.ports...)...)
	must(d.t, err)
	return process
}

func (d *dev) prints(process *rig.Process, text string) {
	d.t.Helper()
	must(d.t, d.Await(d.ctx, fmt.Sprintf("%q to be printed", text), func() error {
		if printed := process.Stdout(); !strings.Contains(printed, text) {
			return fmt.Errorf("%q", printed)
		}
		return nil
	}))
}

func (d *dev) delivers(process *rig.Process, path string, want []byte) {
	d.t.Helper()
	d.prints(process, "delivered "+path+" (")
	if got, err := os.ReadFile(filepath.Join(d.dir, "delivered", path)); err != nil || !bytes.Equal(got, want) {
		d.t.Errorf("%s: got %d bytes that are not the %d sent (error: %v)", path, len(got), len(want), err)
	}
}

// chunkline runs a command with nothing but the settings that process has printed.
func (d *dev) chunkline(process *rig.Process, args ...string) rig.Result {
	d.t.Helper()
	settings := regexp.MustCompile(`\b(CHUNKLINE|AWS)_\w+=\S+`).FindAllString(process.Stdout(), -1)
	for _, name := range []string{"CHUNKLINE_BROKERS=", "CHUNKLINE_COORDINATORS="} {
		if !strings.Contains(strings.Join(settings, " "), name) {
			d.t.Fatalf("%s is not among %q", name, settings)
		}
	}
	command, err := d.Spawn(args[0], program, settings, args...)
	must(d.t, err)
	must(d.t, command.Succeed(d.ctx))
	return rig.Result{Stdout: command.Stdout()}
}

func TestChunklineDev(t *testing.T) {
	t.Parallel()
	d := newDev(t)
	inbox := filepath.Join(d.dir, "inbox")
	first := d.spawn()
	d.prints(first, "Ready.")
	mentions(t, first.Stdout(), inbox, filepath.Join(d.dir, "delivered"), "Status page      http://127.0.0.1:")

	dropped, sent, outside := random(3<<20), random(100), t.TempDir()
	writeFile(t, inbox, "dir/dropped.bin", dropped)
	d.delivers(first, "dir/dropped.bin", dropped)
	if logged := first.Stderr(); strings.Contains(logged, "no site is on the roster") {
		t.Errorf("the watcher started before the workers were on the roster:\n%s", logged)
	}
	writeFile(t, outside, "sent.bin", sent)
	d.chunkline(first, "send", outside)
	d.delivers(first, "sent.bin", sent)
	before := decode[api.Status](t, d.chunkline(first, "status", "--json"))

	refused, err := d.spawn().Result(d.ctx)
	if err != nil || refused.Status != 1 {
		t.Errorf("a second chunkline-dev on the directory ended with status %d, want 1 (error: %v)", refused.Status, err)
	}
	mentions(t, refused.Stderr, "another chunkline-dev")

	must(t, first.Stop(patience))
	writeFile(t, inbox, "while-down.bin", sent)
	second := d.spawn()
	d.delivers(second, "while-down.bin", sent)
	after := decode[api.Status](t, d.chunkline(second, "status", "--json"))
	if after.Epoch != before.Epoch || after.Files != (api.Counts{Published: 3}) || after.Gaps != 0 || len(after.Nodes) != 3 {
		t.Errorf("after a restart got %+v, want the epoch %s, three nodes, three files and no gap", after, before.Epoch)
	}
	must(t, second.Stop(patience))
	if got := strings.Count(second.Stdout(), "\ndelivered "); got != 1 {
		t.Errorf("the second run delivered %d files, want only the new one:\n%s", got, second.Stdout())
	}
}
