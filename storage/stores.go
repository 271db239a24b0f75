package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"chunkline/source/chunk"
)

// StoresConfig names a worker's destination and staging area.
type StoresConfig struct {
	S3 *S3
	// The destination is Directory if that is set, and otherwise Bucket.
	Bucket    Location
	Directory *Directory
	// Staging is .chunkline/ below Bucket if it is left empty. A Directory needs one.
	Staging Location
}

// Stores is a worker's destination and staging area. It is the one place that knows
// which kind each of them is.
type Stores struct{ c StoresConfig }

// NewStores checks that the two go together. It makes no request.
func NewStores(c StoresConfig) (*Stores, error) {
	reserved := c.Bucket.Folder(chunk.Reserved)
	switch unset := c.Staging == (Location{}); {
	case unset && c.Directory != nil:
		return nil, errors.New("--staging: is required when --dest is a directory, since chunks wait for their merge in S3")
	case unset:
		c.Staging = reserved
	case c.Bucket.Contains(c.Staging) && !reserved.Contains(c.Staging):
		return nil, fmt.Errorf("staging, %s, is among the delivered files: put it outside %s or within %s", c.Staging, c.Bucket, reserved)
	}
	return &Stores{c}, nil
}

// Open checks that both can be used, and prepares a directory. It must succeed before
// any other method is called. A permanent error comes from a wrong setting, and any
// other from an outage.
func (s *Stores) Open(ctx context.Context) (permanent bool, err error) {
	written := s.c.Staging
	if s.c.Directory == nil {
		written = s.c.Bucket
		err = s.c.S3.Destination(written).Probe(ctx)
	} else if err := s.mark(ctx); err != nil {
		return !transient(err), fmt.Errorf("--dest: %w", err)
	}
	if err == nil {
		err = s.c.S3.Staging(s.c.Staging).Probe(ctx)
	}
	if err == nil {
		err = s.c.S3.TryOptions(ctx, written)
	}
	if err != nil {
		return Misconfigured(err), fmt.Errorf("%w; %s", err, Advice(err))
	}
	return false, nil
}

// mark gives up when ctx ends, though its calls into a hung mount cannot be cancelled.
func (s *Stores) mark(ctx context.Context) error {
	var marked *Directory
	done, unmarked := make(chan error, 1), s.c.Directory
	go func() {
		var err error
		marked, err = unmarked.Mark()
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil {
			s.c.Directory = marked
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// transient tells a file system's outage from a wrong setting.
func transient(err error) bool {
	outages := []error{syscall.EIO, syscall.ESTALE, syscall.ETIMEDOUT, syscall.ENOTCONN}
	return Full(err) || slices.ContainsFunc(outages, func(outage error) bool { return errors.Is(err, outage) })
}

// Target returns the destination.
func (s *Stores) Target() Target {
	if s.c.Directory != nil {
		return &directoryTarget{Directory: s.c.Directory}
	}
	return s3Target{s3Destination{s3Folder{s.c.S3, s.c.Bucket}}}
}

// Staging returns a cluster's folder of the staging area.
func (s *Stores) Staging(cluster string) Staging { return s.c.S3.Staging(s.c.Staging.Folder(cluster)) }

// Names returns the URLs of both. If a URL is not enough to identify the destination,
// as with a mount point, destID does.
func (s *Stores) Names() (dest, destID, staging string) {
	if d := s.c.Directory; d != nil {
		return d.String(), d.ID(), s.c.Staging.String()
	}
	return s.c.Bucket.String(), "", s.c.Staging.String()
}

// MaxPath returns the length of the longest path that the destination takes.
func (s *Stores) MaxPath() int { return chunk.MaxPath - len(s.c.Bucket.Prefix) }

// Try tests the buckets among them, as S3.Try describes.
func (s *Stores) Try(ctx context.Context) (Findings, error) {
	if s.c.Directory != nil {
		return s.c.S3.Try(ctx, nil, s.c.Staging)
	}
	return s.c.S3.Try(ctx, &s.c.Bucket, s.c.Staging)
}

// SweepTrials removes the objects of workers that died during Try.
func (s *Stores) SweepTrials(ctx context.Context) error {
	err := s.c.S3.SweepTrials(ctx, s.c.Staging)
	if s.c.Directory == nil {
		err = errors.Join(err, s.c.S3.SweepTrials(ctx, s.c.Bucket))
	}
	return err
}
