package systemd

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	installedProgram = "/usr/local/bin/chunkline"

	coordinator = "chunkline-coordinator.service"
	worker      = "chunkline-worker.service"
	watch       = "chunkline-watch@.service"
	receive     = "chunkline-receive@.service"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(unit string) string { return string(must(os.ReadFile(filepath.Join("../../systemd", unit)))) }

// settings returns the value of each line that sets key.
func settings(unit, key string) (values []string) {
	for line := range strings.Lines(read(unit)) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), key+"="); found {
			values = append(values, value)
		}
	}
	return values
}

func analyze(t *testing.T, args ...string) (string, error) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("needs systemd-analyze")
	}
	output, err := exec.CommandContext(t.Context(), "systemd-analyze", args...).CombinedOutput()
	return string(output), err
}

// install writes a unit whose program exists, as `verify` demands, and returns the path of an instance of it.
func install(t *testing.T, unit, text string) string {
	dir := t.TempDir()
	text = strings.ReplaceAll(text, installedProgram, must(os.Executable()))
	if err := os.WriteFile(filepath.Join(dir, unit), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, strings.Replace(unit, "@", "@scans", 1))
}

// complaints returns what `verify` says about a unit. It exits with 0 after most mistakes, and also reports on the host's units.
func complaints(t *testing.T, unit, text string) (lines []string) {
	output, err := analyze(t, "verify", install(t, unit, text))
	for line := range strings.Lines(output) {
		if strings.Contains(line, "chunkline") {
			lines = append(lines, line)
		}
	}
	if err != nil {
		lines = append(lines, err.Error(), output)
	}
	return lines
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	for _, path := range must(filepath.Glob("../../systemd/*.service")) {
		unit := filepath.Base(path)
		if lines := complaints(t, unit, read(unit)); len(lines) > 0 {
			t.Errorf("%s: %q", unit, lines)
		}
	}
	if misspelt := strings.Replace(read(watch), "ProtectHome", "ProtectHouse", 1); len(complaints(t, watch, misspelt)) == 0 {
		t.Error("a misspelt key goes unnoticed")
	}
}

func TestExposureIsLow(t *testing.T) {
	for _, unit := range []string{coordinator, worker, watch, receive} {
		output, err := analyze(t, "security", "--offline=true", "--threshold=20", install(t, unit, read(unit)))
		if err != nil {
			t.Fatalf("%s is not within 2.0: %v\n%s", unit, err, output)
		}
		t.Log(strings.TrimSpace(output[strings.LastIndex(output, "Overall"):]))
	}
}

// expand returns the system calls in a filter's names and groups.
func expand(t *testing.T, names ...string) (calls []string) {
	for _, name := range names {
		if !strings.HasPrefix(name, "@") {
			calls = append(calls, name)
			continue
		}
		output, err := analyze(t, "syscall-filter", name)
		if err != nil {
			t.Fatalf("%s: %v\n%s", name, err, output)
		}
		for line := range strings.Lines(output) {
			if member := strings.TrimSpace(line); strings.HasPrefix(line, " ") && member != "" && member[0] != '#' {
				calls = append(calls, expand(t, member)...)
			}
		}
	}
	return calls
}

func TestHardeningLeavesWhatEachRoleNeeds(t *testing.T) {
	state := []string{"flock", "fdatasync", "fsync", "ftruncate", "mmap", "madvise", "prlimit64"}
	delivery := []string{"fallocate", "fsetxattr", "fgetxattr", "fchmod", "utimensat", "renameat", "linkat", "fstatfs", "execve", "setpgid", "kill", "pidfd_open", "pidfd_send_signal"}
	watching := []string{"inotify_init1", "inotify_add_watch", "fcntl", "statx", "renameat", "unlinkat"}
	groups := map[string][]string{}
	for unit, needs := range map[string][]string{coordinator: state, worker: delivery, watch: slices.Concat(state, watching), receive: slices.Concat(state, delivery)} {
		allowed := map[string]bool{}
		for _, filter := range settings(unit, "SystemCallFilter") {
			names, deny := strings.CutPrefix(filter, "~")
			if groups[names] == nil {
				groups[names] = expand(t, strings.Fields(names)...)
			}
			for _, call := range groups[names] {
				allowed[call] = !deny
			}
		}
		if denied := slices.DeleteFunc(slices.Clone(needs), func(call string) bool { return allowed[call] }); len(denied) > 0 {
			t.Errorf("%s forbids %q", unit, denied)
		}
	}
	if !slices.Contains(settings(watch, "AmbientCapabilities"), "CAP_LEASE") || !slices.Contains(settings(watch, "CapabilityBoundingSet"), "CAP_LEASE") || settings(watch, "PrivateUsers") != nil {
		t.Error("the watcher cannot take leases on other users' files")
	}
}
