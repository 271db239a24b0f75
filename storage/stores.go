package storage

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"syscall"

	"chunkline/source/chunk"
)

// StoresConfig names a worker's destination and staging area.
type StoresConfig struct {
	// S3 is needed if either is in a bucket.
	S3 *S3
	// The destination is Directory if that is set, and otherwise Bucket.
	Bucket    Location
	Directory *Directory
	// The staging area is StagingDirectory or Staging. With neither, it is under
	// .chunkline/ in the destination.
	Staging          Location
	StagingDirectory *Directory
	// SoleWriter promises that no other process writes to Directory, which can then take parts.
	SoleWriter bool
}

// Stores is a worker's destination and staging area. It is the one place that knows
// which kind each of them is.
type Stores struct {
	c StoresConfig
	// stagingFolder is where the staging area lies within c.StagingDirectory, or "".
	stagingFolder string
	uploads       Multipart // of c.Directory
	// nextShard is where the pruning of sidecars goes on.
	nextShard int
}

// NewStores checks that the two go together. It makes no request.
func NewStores(c StoresConfig) (*Stores, error) {
	s := &Stores{uploads: noUploads{}, nextShard: rand.IntN(sidecarShards)}
	const amongFiles = "staging, %s, is among the delivered files: put it outside %s or within %s"
	reserved := c.Bucket.Folder(chunk.Reserved)
	switch unset := c.Staging == (Location{}) && c.StagingDirectory == nil; {
	case unset && c.Directory != nil:
		c.StagingDirectory, s.stagingFolder = c.Directory, stagingFolder
	case unset:
		c.Staging = reserved
	case c.StagingDirectory == nil:
		if c.Bucket.Contains(c.Staging) && !reserved.Contains(c.Staging) {
			return nil, fmt.Errorf(amongFiles, c.Staging, c.Bucket, reserved)
		}
	case c.Directory != nil:
		if folder, within := strings.CutPrefix(c.StagingDirectory.path+"/", c.Directory.path+"/"); within {
			if !strings.HasPrefix(folder, ownFolder+"/") {
				return nil, fmt.Errorf(amongFiles, c.StagingDirectory, c.Directory, c.Directory.String()+"/"+ownFolder)
			}
			c.StagingDirectory, s.stagingFolder = c.Directory, strings.TrimSuffix(folder, "/")
		}
	}
	s.c = c
	return s, nil
}

// buckets returns those of the destination and the staging area that are in S3, in that order.
func (s *Stores) buckets() []Location {
	return slices.DeleteFunc([]Location{s.c.Bucket, s.c.Staging}, func(l Location) bool { return l == Location{} })
}

// Open checks that both can be used, and prepares those that are directories. It must
// succeed before Target, Staging or Sweep is called. A permanent error comes from a wrong
// setting, and any other from an outage.
func (s *Stores) Open(ctx context.Context) (permanent bool, err error) {
	if err := markInPlace(ctx, &s.c.Directory); err != nil {
		return !transient(err), fmt.Errorf("--dest: %w", err)
	}
	if s.stagingFolder != "" {
		s.c.StagingDirectory = s.c.Directory
	} else if err := markInPlace(ctx, &s.c.StagingDirectory); err != nil {
		return !transient(err), fmt.Errorf("--staging: %w", err)
	}
	if s.c.SoleWriter && s.c.Directory != nil {
		s.uploads = &directoryUploads{Directory: s.c.Directory, open: map[string]*directoryUpload{}}
	}
	buckets := s.buckets()
	for _, at := range buckets {
		if err == nil {
			err = s3Folder{s.c.S3, at}.Probe(ctx)
		}
	}
	if err == nil && len(buckets) > 0 {
		err = s.c.S3.TryOptions(ctx, buckets[0])
	}
	if err != nil {
		return Misconfigured(err), fmt.Errorf("%w; %s", err, Advice(err))
	}
	return false, nil
}

// markInPlace replaces a directory, unless it is nil, with its marked self. It gives up
// when ctx ends, though its calls into a hung mount cannot be cancelled.
func markInPlace(ctx context.Context, d **Directory) error {
	if *d == nil {
		return nil
	}
	var marked *Directory
	done, unmarked := make(chan error, 1), *d
	go func() {
		var err error
		marked, err = unmarked.Mark()
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil {
			*d = marked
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
		return &directoryTarget{Directory: s.c.Directory, Multipart: s.uploads}
	}
	return s3Target{s3Destination{s3Folder{s.c.S3, s.c.Bucket}}}
}

// Staging returns a cluster's folder of the staging area.
func (s *Stores) Staging(cluster string) Staging {
	if d := s.c.StagingDirectory; d != nil {
		return directoryStaging{&directoryTarget{Directory: d}, path.Join(s.stagingFolder, cluster)}
	}
	return s.c.S3.Staging(s.c.Staging.Folder(cluster))
}

// Names returns the URLs of both. If a URL is not enough to identify the destination,
// as with a mount point, destID does once Open has succeeded.
func (s *Stores) Names() (dest, destID, staging string) {
	dest, staging = s.c.Bucket.String(), s.c.Staging.String()
	if d := s.c.Directory; d != nil {
		dest, destID = d.String(), d.ID()
	}
	if d := s.c.StagingDirectory; d != nil {
		staging = "file://" + path.Join(d.path, s.stagingFolder)
	}
	return dest, destID, staging
}

// MaxPath returns the length of the longest path that the destination takes.
func (s *Stores) MaxPath() int { return chunk.MaxPath - len(s.c.Bucket.Prefix) }

// Try tests the buckets among them, as S3.Try describes.
func (s *Stores) Try(ctx context.Context) (Findings, error) {
	switch buckets := s.buckets(); {
	case len(buckets) == 0:
		return Findings{directory: true}, nil
	case s.c.Directory != nil:
		return s.c.S3.Try(ctx, nil, s.c.Staging)
	default:
		return s.c.S3.Try(ctx, &s.c.Bucket, buckets[len(buckets)-1])
	}
}

// Sweep removes leftovers that no ledger knows of: the objects of workers that died during
// Try, and the sidecars of files that are gone. It goes through the sidecars in 64 calls,
// which must not overlap.
func (s *Stores) Sweep(ctx context.Context) (err error) {
	for _, at := range s.buckets() {
		err = errors.Join(err, s.c.S3.SweepTrials(ctx, at))
	}
	if s.c.Directory != nil {
		const shards = sidecarShards / 64
		err = errors.Join(err, s.c.Directory.pruneSidecars(s.nextShard, shards))
		s.nextShard = (s.nextShard + shards) % sidecarShards
	}
	return err
}

// Reset removes the uploads and segments that an earlier sole writer has left in a
// directory. It is for a new ledger, which would never learn of them.
func (s *Stores) Reset() error {
	if s.c.Directory == nil || !s.c.SoleWriter {
		return nil
	}
	root, err := s.c.Directory.enter()
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(root.RemoveAll(uploadFolder), root.RemoveAll(stagingFolder))
}
