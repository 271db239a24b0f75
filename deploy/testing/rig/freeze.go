package rig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// freezeLimit is far more than a process needs to stop, even on busy cores.
const freezeLimit = time.Minute

// Freeze suspends the process until Thaw. Its threads run on until the one that
// got the signal is scheduled, so where /proc tells, Freeze waits for them all.
func (p *Process) Freeze() error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	for began := time.Now(); time.Since(began) < freezeLimit; time.Sleep(time.Millisecond) {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.PID()))
		if err != nil || !slices.ContainsFunc(threads, awake) {
			return err
		}
	}
	return fmt.Errorf("%s did not freeze within %s", p.Name, freezeLimit)
}

func awake(statusFile string) bool {
	status, err := os.ReadFile(statusFile)
	return err == nil && !bytes.Contains(status, []byte("State:\tT"))
}

// Thaw lets a frozen process run on.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }
