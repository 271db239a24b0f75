package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// envOwnMounts marks the process that has a mount namespace of its own.
const envOwnMounts = "CHUNKLINE_CHAOS_OWN_MOUNTS"

// ownMounts starts this program afresh in a new mount namespace, unless it is in one.
// So no mount outlives the run, however that ends.
func ownMounts() error {
	if os.Getenv(envOwnMounts) != "" {
		return nil
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return fmt.Errorf("a receiver's disk needs a mount namespace: %w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := []string{unshare, "--mount"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	return syscall.Exec(unshare, slices.Concat(args, []string{self}, os.Args[1:]), append(os.Environ(), envOwnMounts+"=1"))
}

// volume is where a file system is mounted that is small enough to fill.
type volume string

func (v volume) mount() error {
	if err := os.MkdirAll(string(v), 0o755); err != nil {
		return err
	}
	return command("mount", "-t", "tmpfs", "-o", "size=1g", "none", string(v))
}

func (v volume) unmount() error { return command("umount", "--lazy", string(v)) }

func (v volume) path(name string) string { return filepath.Join(string(v), name) }

func command(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}

// fill takes all free space, and for a while whatever else becomes free.
func (v volume) fill(ctx context.Context, length time.Duration) (err error) {
	ballast, err := os.Create(v.path("ballast"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ballast.Close(), os.Remove(ballast.Name())) }()
	block := make([]byte, 1<<20)
	var full time.Time
	for full.IsZero() || time.Since(full) < length && pause(ctx, 50*time.Millisecond) {
		for err = nil; err == nil; {
			_, err = ballast.Write(block)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			return err
		}
		if full.IsZero() {
			full = time.Now()
		}
	}
	return nil
}
