// Package sender is what `chunkline send` and `chunkline watch` add to package source:
// a command's output as a stream to send, and a watcher's metrics.
package sender

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	// commandGrace is how long a command has between SIGTERM and SIGKILL.
	commandGrace = 3 * time.Second
	// A terminal's Ctrl-C reaches both processes, and some commands answer it with
	// status 0. signalGrace gives the signal time to arrive here before that status is trusted.
	signalGrace = 100 * time.Millisecond
)

// Command is a command's standard output, which ends in io.EOF only if
// the command succeeds. The command starts at the first Read, so that it does
// not run while Kafka is out of reach or a setting is wrong.
type Command struct {
	start  func() (io.Reader, error)
	wait   func() error
	cancel func()
}

// NewCommand prepares to run args, and fails if the program cannot be found.
func NewCommand(ctx context.Context, args []string, stderr io.Writer) (*Command, error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = os.Stdin, stderr, commandGrace
	cmd.Cancel = func() error {
		if cmd.Process.Signal(syscall.SIGTERM) != nil { // Windows has none
			return cmd.Process.Kill()
		}
		return nil
	}
	// The arguments stay out of errors, which travel to the coordinator and may hold secrets.
	name := filepath.Base(args[0])
	return &Command{
		cancel: cancel,
		start: sync.OnceValues(func() (io.Reader, error) {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			stdout, err := cmd.StdoutPipe()
			if err != nil {
				return nil, err
			}
			return stdout, cmd.Start()
		}),
		wait: sync.OnceValue(func() error {
			if err := cmd.Wait(); err != nil {
				return fmt.Errorf("the command %s failed: %w", name, err)
			}
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(signalGrace):
				return nil
			}
		}),
	}, nil
}

func (o *Command) Read(p []byte) (int, error) {
	stdout, err := o.start()
	if err != nil {
		return 0, err
	}
	n, err := stdout.Read(p)
	if err != nil {
		if failure := o.wait(); failure != nil {
			return n, failure
		}
	}
	return n, err
}

// Stop ends the command if it is running, and waits for it.
func (o *Command) Stop() {
	o.cancel()
	if _, err := o.start(); err == nil {
		_ = o.wait()
	}
}
