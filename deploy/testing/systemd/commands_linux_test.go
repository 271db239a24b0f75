package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"chunkline/deploy/testing/rig"
	"chunkline/deploy/testing/services"
)

// host runs the units' commands, without their sandbox, on paths below its folder.
type host struct {
	rig.ProcessGroup
	t       *testing.T
	program string
	running map[string]*rig.Process // by unit
}

func (h *host) write(path, content string) {
	path = filepath.Join(h.Dir, path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		h.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		h.t.Fatal(err)
	}
}

// start runs an instance of a unit, and returns the directories that its sandbox would let it write.
func (h *host) start(unit, instance string) (writable []string) {
	specifiers := strings.NewReplacer("%i", instance, "%E", h.Dir+"/etc", "%S", h.Dir+"/var/lib", "/srv/", h.Dir+"/srv/", installedProgram, h.program)
	command := settings(unit, "ExecStart")[0]
	for _, variable := range settings(unit, "Environment") {
		name, value, _ := strings.Cut(variable, "=")
		command = strings.ReplaceAll(command, "${"+name+"}", value)
	}
	words := strings.Fields(command)
	for i, word := range words {
		words[i] = specifiers.Replace(word)
	}
	h.running[unit] = must(h.Spawn(words[1], words[0], nil, words[1:]...))
	for _, dir := range settings(unit, "StateDirectory") {
		writable = append(writable, specifiers.Replace("%S/"+dir))
	}
	for _, dir := range settings(unit, "ReadWritePaths") {
		writable = append(writable, specifiers.Replace(strings.TrimPrefix(dir, "-")))
	}
	return writable
}

// reload runs a unit's ExecReload, if it has one, and waits until its process has read its settings again.
func (h *host) reload(ctx context.Context, unit string) {
	process := h.running[unit]
	for _, line := range settings(unit, "ExecReload") {
		// These lines are quoted as a shell would have them, but systemd writes a $ as $$.
		command := exec.CommandContext(ctx, "/bin/sh", "-c", strings.ReplaceAll(line, "$$", "$"))
		command.Env = []string{fmt.Sprint("MAINPID=", process.PID())}
		if output, err := command.CombinedOutput(); err != nil {
			h.t.Fatalf("%s: %s: %v: %s", unit, line, err, output)
		}
		if err := h.Await(ctx, "the reload of "+unit, func() error {
			if !strings.Contains(process.Stderr(), `msg="reloaded the `) {
				return errors.New("it has logged none")
			}
			return nil
		}); err != nil {
			h.t.Fatalf("%v\n%s", err, h.Logs())
		}
	}
}

// awaitFile waits for a file at both destinations. It fails if any process ends.
func (h *host) awaitFile(ctx context.Context, name, content string) {
	for _, dest := range []string{"delivered", "incoming"} {
		if err := h.Await(ctx, name+" in "+dest, func() error {
			got, err := os.ReadFile(filepath.Join(h.Dir, "srv/chunkline", dest, name))
			if err == nil && string(got) != content {
				return fmt.Errorf("it holds %q", got)
			}
			return err
		}); err != nil {
			h.t.Fatalf("%v\n%s", err, h.Logs())
		}
	}
}

func TestTheUnitsCommandsDeliverAFile(t *testing.T) {
	h := &host{ProcessGroup: rig.ProcessGroup{Dir: t.TempDir()}, t: t, running: map[string]*rig.Process{}}
	h.program = must(rig.Build(t.Context(), t.TempDir(), "chunkline", rig.Racing()))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	kafka := must(services.StartEmbeddedKafka(ctx, t.TempDir()))
	defer kafka.Kill()
	defer func() {
		if err := h.Close(); err != nil {
			t.Error(err)
		}
	}()
	address, brokers := must(services.FreeAddr()), "brokers: "+kafka.Brokers[0]+"\n"
	h.write("etc/chunkline/coordinator.yaml", fmt.Sprintf("id: c1\nlisten: %s\npeers: c1=%[1]s\n", address))
	h.write("etc/chunkline/worker.yaml", brokers+fmt.Sprintf("coordinators: http://%s\ndest: file://%s/srv/chunkline/delivered\n", address, h.Dir))
	h.write("etc/chunkline/watch-outgoing.yaml", brokers+"min-age: 100ms\nexclude: '*.log'\n")
	h.write("etc/chunkline/receive-incoming.yaml", brokers)
	h.write("srv/chunkline/outgoing/report.txt", "a report")
	h.write("srv/chunkline/outgoing/later.log", "a log")
	if err := os.Mkdir(filepath.Join(h.Dir, "srv/chunkline/delivered"), 0o755); err != nil {
		t.Fatal(err)
	}
	writable := slices.Concat(h.start(coordinator, ""), h.start(worker, ""), h.start(watch, "outgoing"), h.start(receive, "incoming"))

	h.awaitFile(ctx, "report.txt", "a report")

	h.write("etc/chunkline/watch-outgoing.yaml", brokers+"min-age: 100ms\nexclude: '*.txt'\n")
	h.write("etc/chunkline/receive-incoming.yaml", brokers+"exclude: '*.iso'\n")
	for unit := range h.running {
		h.reload(ctx, unit)
	}
	h.awaitFile(ctx, "later.log", "a log")

	// The folder is also the processes' home, so this finds state that went to its default place.
	for _, dir := range slices.Concat(must(filepath.Glob(h.Dir+"/var/lib/*/*")), must(filepath.Glob(h.Dir+"/.*"))) {
		if !slices.Contains(writable, dir) {
			t.Errorf("%s was written, and the units allow only %q", dir, writable)
		}
	}
}
