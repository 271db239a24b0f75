package services

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Process is a child that, on Linux, dies with this process however that ends.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
	err     error // set before done is closed
}

// Spawn starts cmd. Output that the caller has not redirected is appended to the file at logPath.
func Spawn(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	defer log.Close()
	dieWithParent(cmd)

	p := &Process{cmd: cmd, logPath: logPath, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends, and Go ends a thread
		// when a goroutine exits while locked to it. Holding this one keeps other goroutines off it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID is the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// CPUTime is the processor time that the child has used. While it runs, this needs Linux.
func (p *Process) CPUTime() (time.Duration, error) {
	const tick = 10 * time.Millisecond // Linux shows 100 a second, whatever its real rate
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID()))
	if err != nil {
		select {
		case <-p.done:
			return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime(), nil
		case <-time.After(time.Second): // so it has not just ended
			return 0, err
		}
	}
	// User and system time are the 12th and 13th fields after the name, which may hold spaces.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	var user, system int64
	_, err = fmt.Sscan(string(fields[11])+" "+string(fields[12]), &user, &system)
	return time.Duration(user+system) * tick, err
}

// Done is closed when the child has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns once the child has ended, with the error of [exec.Cmd.Wait].
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends the child a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Stop sends SIGTERM, and SIGKILL if the child is still there after grace. It returns what Wait does.
func (p *Process) Stop(grace time.Duration) error {
	_ = p.Signal(syscall.SIGTERM) // fails only if the child has ended
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
	return p.Wait()
}

// Kill sends SIGKILL and returns once the child has ended.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // fails only if the child has ended
	<-p.done
}

// LogTail is the end of the child's log, for a failure message.
func (p *Process) LogTail() string {
	const tailBytes = 6 << 10
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	tail := log[max(0, len(log)-tailBytes):]
	if _, wholeLines, found := bytes.Cut(tail, []byte("\n")); found && len(log) > tailBytes {
		tail = wholeLines
	}
	return fmt.Sprintf("end of %s:\n%s", p.logPath, bytes.TrimSpace(tail))
}
