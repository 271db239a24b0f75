package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// placeStaging gives the staging area its default, and checks it against the destination.
func (c *Config) placeStaging() error {
	unset := c.Staging == (storage.Location{})
	if c.Directory != nil {
		if unset {
			return errors.New("--staging: is required when --dest is a directory, since chunks wait for their merge in S3")
		}
		return nil
	}
	reserved := c.Dest.Folder(chunk.Reserved)
	if unset {
		c.Staging = reserved
	}
	if c.Dest.Contains(c.Staging) && !reserved.Contains(c.Staging) {
		return fmt.Errorf("staging, %s, is among the delivered files: put it outside %s or within %s", c.Staging, c.Dest, reserved)
	}
	return nil
}

func (c *Config) destURL() string {
	if c.Directory != nil {
		return c.Directory.String()
	}
	return c.Dest.String()
}

// awaitStore comes before all else, so that a mistyped bucket or directory does
// not become the cluster's pipeline. It reports whether the trial of the store
// has settled every question.
func (w *Worker) awaitStore(ctx context.Context) (settled bool, err error) {
	c := w.config
	if c.Directory != nil {
		var marked *storage.Directory
		if err := w.await(ctx, "the directory", func() (bool, error) {
			err := abandonable(ctx, func() (err error) {
				marked, err = c.Directory.Mark()
				return err
			})
			return !mayPass(err), err
		}); err != nil {
			return false, fmt.Errorf("--dest: %w", err)
		}
		w.directory = marked
	}
	if err := w.await(ctx, "the store", func() (bool, error) {
		if err := c.probeStore(ctx); err != nil {
			return storage.Misconfigured(err), fmt.Errorf("%w; %s", err, storage.Advice(err))
		}
		return false, nil
	}); err != nil {
		return false, err
	}
	return w.tryStore(ctx, true), nil
}

// awaitDirectory keeps a worker whose directory has been replaced from offering
// the old one to a ledger that is ready for the new.
func (w *Worker) awaitDirectory(ctx context.Context) error {
	if w.directory == nil {
		return nil
	}
	return w.await(ctx, "the directory", func() (bool, error) {
		return false, abandonable(ctx, func() error { return w.directory.Probe(ctx) })
	})
}

// mayPass tells a file system's outage from a wrong setting.
func mayPass(err error) bool {
	outages := []error{syscall.EIO, syscall.ESTALE, syscall.ETIMEDOUT, syscall.ENOTCONN}
	return storage.Full(err) || slices.ContainsFunc(outages, func(outage error) bool { return errors.Is(err, outage) })
}

// abandonable is for calls into a mount, which cannot be cancelled if it hangs.
func abandonable(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Config) probeStore(ctx context.Context) error {
	written := c.Staging
	if c.Directory == nil {
		written = c.Dest
		if err := c.Store.Destination(c.Dest).Probe(ctx); err != nil {
			return err
		}
	}
	if err := c.Store.Staging(c.Staging).Probe(ctx); err != nil {
		return err
	}
	return c.Store.TryOptions(ctx, written)
}
