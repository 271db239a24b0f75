package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"chunkline/deploy/testing/services"
)

// ProcessGroup is a process group: it starts children with a clean environment, and keeps track of them.
type ProcessGroup struct {
	// Dir exists, and takes the children's output and race reports. It is also their home.
	Dir string

	mu       sync.Mutex
	children []*Process
}

// Process is a child of a ProcessGroup.
type Process struct {
	*services.Process
	Name string

	files   string // the path of its output, less the extension
	mayExit atomic.Bool
}

// Result is how a process ended.
type Result struct {
	Status         int // -1 after a signal
	Stdout, Stderr string
}

// Spawn starts a program that is meant to run until it is stopped, killed or asked for its Result.
func (n *ProcessGroup) Spawn(name, program string, env []string, args ...string) (*Process, error) {
	return n.spawn(name, program, env, args, false)
}

func (n *ProcessGroup) spawn(name, program string, env, args []string, mayExit bool) (*Process, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := &Process{Name: name, files: filepath.Join(n.Dir, fmt.Sprintf("%03d-%s", len(n.children), name))}
	p.mayExit.Store(mayExit)
	stdout, err := os.Create(p.files + ".out")
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout = n.Dir, stdout
	cmd.Env = append([]string{"HOME=" + n.Dir, "AWS_EC2_METADATA_DISABLED=true", services.AzureOffline, "GORACE=" + os.Getenv("GORACE") + " atexit_sleep_ms=0 log_path=race"}, env...)
	if p.Process, err = services.Spawn(cmd, p.files+".log"); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	n.children = append(n.children, p)
	return p, nil
}

func (n *ProcessGroup) all() []*Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.children
}

// Check returns an error if a child has ended unasked or has reported a data race.
func (n *ProcessGroup) Check() error {
	var failure error
	for _, p := range n.all() {
		if !p.Running() && !p.mayExit.Load() {
			failure = errors.Join(failure, fmt.Errorf("%s ended by itself\n%s", p.Name, p.LogTail()), p.Wait())
		}
	}
	entries, err := os.ReadDir(n.Dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "race.") {
			report, err := os.ReadFile(filepath.Join(n.Dir, entry.Name()))
			failure = errors.Join(failure, fmt.Errorf("a child has a data race:\n%s", report), err)
		}
	}
	return errors.Join(failure, err)
}

// Close kills every child, and returns what Check does.
func (n *ProcessGroup) Close() error {
	err := n.Check()
	for _, p := range n.all() {
		p.Kill()
	}
	return err
}

// Logs is the end of each child's log, for a failure message.
func (n *ProcessGroup) Logs() string {
	var tails []string
	for _, p := range n.all() {
		if p.Stderr() != "" {
			tails = append(tails, p.LogTail())
		}
	}
	return strings.Join(tails, "\n\n")
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.Done():
		return false
	default:
		return true
	}
}

// MayExit says that the process is expected to end by itself.
func (p *Process) MayExit() { p.mayExit.Store(true) }

// Kill sends SIGKILL and returns once the process has ended.
func (p *Process) Kill() {
	p.mayExit.Store(true)
	p.Process.Kill()
}

// Stop sends SIGTERM, and SIGKILL after grace. It fails unless the process exits with status 0.
func (p *Process) Stop(grace time.Duration) error {
	p.mayExit.Store(true)
	if err := p.Process.Stop(grace); err != nil {
		return fmt.Errorf("stop %s within %s: %w", p.Name, grace, err)
	}
	return nil
}

// Result waits for the process to end by itself, and kills it if ctx ends first.
func (p *Process) Result(ctx context.Context) (Result, error) {
	p.mayExit.Store(true)
	select {
	case <-p.Done():
	case <-ctx.Done():
		p.Kill()
		return Result{}, fmt.Errorf("wait for %s to end: %w", p.Name, ctx.Err())
	}
	result, err := Result{Stdout: p.Stdout(), Stderr: p.Stderr()}, p.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		result.Status, err = exit.ExitCode(), nil
	}
	return result, err
}

// Succeed is Result for a process that must exit with status 0.
func (p *Process) Succeed(ctx context.Context) error {
	result, err := p.Result(ctx)
	if err == nil && result.Status != 0 {
		return fmt.Errorf("%s ended with status %d\n%s", p.Name, result.Status, p.LogTail())
	}
	return err
}

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.output(".out") }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return p.output(".log") }

func (p *Process) output(extension string) string {
	text, err := os.ReadFile(p.files + extension)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// PeakMemory is the most bytes that the running process has had resident. It needs Linux.
func (p *Process) PeakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(status, []byte("VmHWM:"))
	var kib int64
	if _, err := fmt.Sscan(string(rest), &kib); err != nil {
		return 0, fmt.Errorf("peak memory of %s: %w", p.Name, err)
	}
	return kib << 10, nil
}

// FinalPeakMemory follows PeakMemory until the process or ctx ends, and is 0 if it got no reading.
// The figure that the kernel gives at exit will not do: it starts from the parent's.
func (p *Process) FinalPeakMemory(ctx context.Context) (peak int64) {
	for p.Running() && ctx.Err() == nil {
		if now, err := p.PeakMemory(); err == nil {
			peak = now
		}
		time.Sleep(5 * time.Millisecond)
	}
	return peak
}
