package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	pollPause   = 50 * time.Millisecond
	stopTimeout = time.Minute
)

func start(state stateDir) error {
	pid, err := state.supervisor()
	if err != nil {
		return err
	}
	if pid == 0 {
		if pid, err = detach(state); err != nil {
			return err
		}
	}
	// The supervisor gives up by itself on a server that does not become ready.
	for ; syscall.Kill(pid, 0) == nil; time.Sleep(pollPause) {
		settings, err := os.ReadFile(state.settings())
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "Apache Kafka and MinIO are running. `make services-stop` ends them and removes their data.")
		_, err = os.Stdout.Write(settings)
		return err
	}
	log, err := os.ReadFile(state.log())
	if err != nil {
		return err
	}
	return fmt.Errorf("the services did not start:\n%s", log)
}

// detach starts a supervisor that outlives this process and its terminal.
func detach(state stateDir) (pid int, err error) {
	// Settings left by a supervisor that was killed would pass for the new one's.
	if err := state.clear(); err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	log, err := os.Create(state.log())
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.Command(self, "run")
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() { _ = cmd.Wait() }() // a child that is not reaped still takes signals, and so looks alive
	return cmd.Process.Pid, nil
}

func stop(state stateDir) error {
	pid, err := state.supervisor()
	if err != nil {
		return err
	}
	if pid == 0 {
		fmt.Fprintln(os.Stderr, "The services are not running.")
		return state.clear()
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return fmt.Errorf("signal process %d: %w", pid, err)
	}
	for deadline := time.Now().Add(stopTimeout); time.Now().Before(deadline); time.Sleep(pollPause) {
		if current, err := state.supervisor(); err != nil || current != pid {
			return err
		}
	}
	return fmt.Errorf("process %d is still running after %v: see %s", pid, stopTimeout, state.log())
}
