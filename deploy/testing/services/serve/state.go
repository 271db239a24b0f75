package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// stateDir is where a supervisor, the process that owns the two servers, keeps its files.
type stateDir string

func (s stateDir) data() string     { return filepath.Join(string(s), "data") }
func (s stateDir) log() string      { return filepath.Join(string(s), "log") }
func (s stateDir) lock() string     { return filepath.Join(string(s), "lock") }
func (s stateDir) settings() string { return filepath.Join(string(s), "settings") }

// claim records this process as the supervisor for as long as the returned file is open.
func (s stateDir) claim() (*os.File, error) {
	file, err := os.OpenFile(s.lock(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s (are the services running already?): %w", s.lock(), err)
	}
	return file, nil
}

// supervisor is the id of the running supervisor, or 0. The kernel records it with the lock, so
// unlike an id written in a file it cannot, after a crash, name some other process.
func (s stateDir) supervisor() (int, error) {
	file, err := os.Open(s.lock())
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock); err != nil {
		return 0, err
	}
	if lock.Type == syscall.F_UNLCK {
		return 0, nil
	}
	if lock.Pid <= 0 {
		return 0, fmt.Errorf("%s is held by a process in another container or on another machine", s.lock())
	}
	return int(lock.Pid), nil
}

// clear removes what one run of the servers leaves.
func (s stateDir) clear() error {
	return errors.Join(os.RemoveAll(s.settings()), os.RemoveAll(s.data()))
}
