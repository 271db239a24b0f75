package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
)

// peakOf is in MiB.
func peakOf(cost report.Cost, process string) float64 {
	return float64(cost.Processes[slices.IndexFunc(cost.Processes, func(u report.Use) bool { return u.Name == process })].Peak) / mib
}

// procFigure reads the number after a key in one of a process's files in /proc.
func procFigure(p *rig.Process, file, key string) (figure int64, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+key+":")
	if _, err := fmt.Sscan(rest, &figure); err != nil {
		return 0, fmt.Errorf("%s of %s: %w", key, p.Name, err)
	}
	return figure, nil
}

func needDisk(dir string, bytes int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return err
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < uint64(bytes) {
		return fmt.Errorf("%s has %d MiB free, and %d are needed", dir, free/mib, bytes/mib)
	}
	return nil
}
