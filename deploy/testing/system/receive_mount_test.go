package system

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"chunkline/deploy/testing/rig"
)

// mount returns the root of a new file system that the receiver and the test both see. An
// idle process holds its mount namespace, so that the files outlive each receiver.
func (r *receiver) mount(options string) string {
	r.t.Helper()
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		r.t.Skip(err)
	}
	disk := r.t.TempDir()
	args := append(mountWrapper(r.t, options, disk), "sh", "-c", "echo mounted && exec sleep 3600")
	holder, err := r.Spawn("mount", args[0], nil, args[1:]...)
	must(r.t, err)
	r.awaitOutput(holder, 1, "mounted")
	r.wrapper = []string{nsenter, "--target", strconv.Itoa(holder.PID()), "--user", "--mount", "--preserve-credentials"}
	if out, err := exec.Command(nsenter, slices.Concat(r.wrapper[1:], []string{"true"})...).CombinedOutput(); err != nil {
		r.t.Skipf("entering a namespace is not permitted here: %v: %s", err, out)
	}
	// The receiver too goes through /proc, so that both sides use the same names.
	return fmt.Sprintf("/proc/%d/root%s", holder.PID(), disk)
}

func (r *receiver) deliverInto(disk string) {
	r.dest = filepath.Join(disk, "incoming")
	r.Directory = r.dest
}

func TestReceiveOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	const size, full = 24 << 20, "no space left on device"
	for name, c := range map[string]struct{ dest, state, restart bool }{
		"destination":     {dest: true},
		"state directory": {state: true},
		"both, restarted": {dest: true, state: true, restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReceiver(t, rig.Config{Directory: true})
			disk := r.mount(fmt.Sprintf("-t tmpfs -o size=%d", size))
			if c.dest {
				r.deliverInto(disk)
			}
			if c.state {
				r.stateDir = filepath.Join(disk, "state")
			}
			r.start()
			big := striped("big", 3)
			r.stage(stripe(big, 0))
			filler := filepath.Join(disk, "filler")
			if os.WriteFile(filler, make([]byte, size), 0o644) == nil {
				t.Fatal("the disk is not full")
			}
			files, records := []*rig.File{big}, slices.Concat(stripe(big, 1), stripe(big, 2))
			for i := range 100 { // so many that the Raft log has to grow
				f := tiny(fmt.Sprintf("little-%d", i))
				files, records = append(files, f), append(records, f.All(0)...)
			}
			r.produce(records)
			r.awaitOutput(r.process, 1, full)
			if c.state {
				r.awaitOutput(r.process, 1, "waiting for space for the Raft log")
				r.awaitReadiness(r.server, http.StatusServiceUnavailable, "the disk of the state directory is full")
				r.awaitProblem("the disk of the state directory is full")
			}
			r.awaitReadiness(r.server, http.StatusServiceUnavailable, "")
			if c.restart {
				for range 2 { // the second receiver is stopped before it has ever led
					must(t, r.process.Stop(3*stopLimit)) // the worker uses all its time, since the ledger takes nothing
					r.awaitOutput(r.spawn(), 1, full)
				}
			}
			if c.dest {
				r.absent(big)
			}

			must(t, os.Remove(filler))
			r.arrives(files...)
			r.awaitReadiness(r.server, http.StatusOK, "")
			r.awaitNoLeftovers()
		})
	}
}

func TestReceiveWithoutExtendedAttributes(t *testing.T) {
	r := newReceiver(t, rig.Config{Directory: true})
	r.deliverInto(r.mount("-t ramfs"))
	r.losesItsState()
	if sidecars, err := filepath.Glob(filepath.Join(r.Directory, ".chunkline/generations/*/*.json")); len(sidecars) < 4 {
		t.Errorf("four files have the sidecars %q (error: %v)", sidecars, err)
	}
}
