package worker

import (
	"context"
	"errors"
	"fmt"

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
	reserved := c.Dest.Folder(".chunkline")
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
// not become the cluster's pipeline.
func (w *Worker) awaitStore(ctx context.Context) error {
	c := w.config
	if c.Directory != nil {
		if err := w.await(ctx, "the directory", func() (final bool, err error) {
			w.directory, err = c.Directory.Mark()
			return !storage.Full(err), err
		}); err != nil {
			return fmt.Errorf("--dest: %w", err)
		}
	}
	return w.await(ctx, "the store", func() (bool, error) {
		if err := c.probeStore(ctx); err != nil {
			return storage.Misconfigured(err), fmt.Errorf("%w; %s", err, storage.Advice(err))
		}
		return false, nil
	})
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
