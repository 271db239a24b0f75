package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// warm reads the files that match a pattern. A virtual machine may drop what has lain in its page cache
// for half a minute, and the contestant whose input had gone would be measured against the disk.
func warm(pattern string) error {
	names, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("no file matches %s", pattern)
	}
	syscall.Sync() // first, since it can take as long as the cache lasts
	for _, name := range names {
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (f folder) warm() error { return warm(filepath.Join(f.dir, "*", "*")) }

// warmBroker gives Java's compiler the work of a few transfers, compressed and not, as a broker in use has had.
func warmBroker(ctx context.Context, s *site) error {
	text, err := s.writeFolder(logFile())
	if err != nil {
		return err
	}
	return s.round(ctx, 0, defaultPartitions, func(ctx context.Context, r *round) error {
		files := newFiles(4, 256*mib, 64*kib)
		if err := errors.Join(r.startWorker(ctx), r.fill(ctx, defaultPartitions, files)); err != nil {
			return err
		}
		const copies = 3
		for i := range copies {
			if err := r.Send(ctx, "--prefix", fmt.Sprint("text", i), "--connections", "16", "--chunk-size", "64KiB", text.dir); err != nil {
				return err
			}
		}
		return r.awaitPublished(ctx, len(files)+copies)
	})
}

// warmTopic reads the broker's log of each partition.
func (r *round) warmTopic(topic string) error {
	return warm(r.logPattern(topic))
}
