package systemd

import (
	"context"
	"fmt"
	"os"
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
	must(h.Spawn(words[1], words[0], nil, words[1:]...))
	for _, dir := range settings(unit, "StateDirectory") {
		writable = append(writable, specifiers.Replace("%S/"+dir))
	}
	for _, dir := range settings(unit, "ReadWritePaths") {
		writable = append(writable, specifiers.Replace(strings.TrimPrefix(dir, "-")))
	}
	return writable
}

func TestTheUnitsCommandsDeliverAFile(t *testing.T) {
	h := &host{ProcessGroup: rig.ProcessGroup{Dir: t.TempDir()}, t: t, program: must(rig.Build(t.Context(), t.TempDir(), "chunkline", rig.Racing()))}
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
	h.write("etc/chunkline/watch-outgoing.yaml", brokers+"min-age: 100ms\n")
	h.write("etc/chunkline/receive-incoming.yaml", brokers)
	h.write("srv/chunkline/outgoing/report.txt", "a report")
	if err := os.Mkdir(filepath.Join(h.Dir, "srv/chunkline/delivered"), 0o755); err != nil {
		t.Fatal(err)
	}
	writable := slices.Concat(h.start(coordinator, ""), h.start(worker, ""), h.start(watch, "outgoing"), h.start(receive, "incoming"))

	for _, dest := range []string{"delivered", "incoming"} {
		if err := h.Await(ctx, "the file in "+dest, func() error {
			got, err := os.ReadFile(filepath.Join(h.Dir, "srv/chunkline", dest, "report.txt"))
			if err == nil && string(got) != "a report" {
				return fmt.Errorf("it holds %q", got)
			}
			return err
		}); err != nil {
			t.Fatalf("%v\n%s", err, h.Logs())
		}
	}
	// The folder is also the processes' home, so this finds state that went to its default place.
	for _, dir := range slices.Concat(must(filepath.Glob(h.Dir+"/var/lib/*/*")), must(filepath.Glob(h.Dir+"/.*"))) {
		if !slices.Contains(writable, dir) {
			t.Errorf("%s was written, and the units allow only %q", dir, writable)
		}
	}
}
