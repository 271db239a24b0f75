package services

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	probeTimeout = 5 * time.Second
	probePause   = 50 * time.Millisecond
	logName      = "server.log"
)

// serverCommand runs a program in dir. It inherits no settings, so the user's credentials,
// proxies and configuration files cannot lead a server off this machine.
func serverCommand(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

// launch starts a server and returns once probe succeeds. After an error nothing is left running.
func launch(ctx context.Context, cmd *exec.Cmd, probe func(context.Context) error) (*Process, error) {
	process, err := Spawn(cmd, filepath.Join(cmd.Dir, logName))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-process.Done():
			cancel(fmt.Errorf("the server ended: %s", cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := awaitReady(ctx, probe); err != nil {
		process.Kill()
		return nil, fmt.Errorf("%w\n%s", err, process.LogTail())
	}
	return process, nil
}

func awaitReady(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		probeCtx, cancelProbe := context.WithTimeout(ctx, probeTimeout)
		err := probe(probeCtx)
		cancelProbe()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w (last probe: %w)", context.Cause(ctx), err)
		case <-time.After(probePause):
		}
	}
}
