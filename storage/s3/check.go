package s3

import (
	"context"
	"fmt"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Check checks the bucket, runs the trial, and tests each kind of write on an object of its own.
func (s Store) Check(ctx context.Context, use storage.Use) []storage.Check {
	probing, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	bucket := storage.Check{Name: "bucket", Subject: s.String()}
	err := s.Probe(probing)
	var checks []storage.Check
	var versions *versioning
	if err != nil {
		checks = append(checks, failed(bucket, err))
	} else {
		var versioned storage.Check
		versioned, versions = s.checkVersioning(probing, use)
		checks = append(checks, bucket.OK("exists and may be listed"), versioned)
	}
	if skew, ok := s.transport.clock.Skew(); ok {
		checks = append(checks, storage.Check{Subject: "the store", Skew: &skew})
	}
	if err == nil {
		checks = append(checks, s.checkGuarantees(ctx, use)...)
	}
	if versions == nil {
		return checks
	}
	if own := s.folder(chunk.Reserved); use.Publishes {
		checks = append(checks, own.checkWrite(ctx, "multipart", storage.Warn, (*trial).publishUpload, "uploads can be listed, completed and aborted"))
		if s.known.get().fencesPut(1) {
			checks = append(checks, own.checkWrite(ctx, "signed PUT", storage.Warn, (*trial).publishPut, "publishes a small file in one request"))
		}
		checks = append(checks, s.checkWrite(ctx, "keeping", storage.Warn, s.keepTrial, "a file can be copied to "+storage.VersionsFolder+", and listed and removed there"))
	}
	if use.Stages {
		unremovable := storage.Fail
		if versions.Enabled {
			unremovable = storage.Warn // a worker need not remove versions
		}
		checks = append(checks, s.folder(use.Folder).checkWrite(ctx, "staging", unremovable, (*trial).useSegment, "segments can be written, read, listed and removed"))
	}
	return checks
}

func failed(c storage.Check, err error) storage.Check {
	return c.Found(storage.Fail, adviceOn(err), "%v", err)
}

// checkVersioning returns a nil versioning if nothing should be written to the bucket.
func (s Store) checkVersioning(ctx context.Context, use storage.Use) (storage.Check, *versioning) {
	c := storage.Check{Name: "versioning", Subject: s.Bucket}
	switch v, err := s.versioning(ctx); {
	case err != nil:
		return c.Found(storage.Warn, adviceOn(err), "is unknown, so writes were not tried, as they might leave versions (%v)", err), nil
	case v.Locked:
		return c.Found(storage.Warn, "keep --staging in a bucket without default retention",
			"has object lock with a default retention, so writes were not tried, and staged segments cannot be removed"), nil
	case v.Enabled && use.Stages:
		return c.Found(storage.Warn,
			fmt.Sprintf("add a lifecycle rule that expires noncurrent versions and delete markers below %s, or keep --staging in an unversioned bucket", s.folder(use.Folder)),
			"is on, so every staged segment stays as an old version"), &v
	case v.Enabled:
		return c.OK("is on; replaced files stay as old versions"), &v
	default:
		return c.OK("is off"), &v
	}
}

// checkGuarantees runs the trial that a worker runs at its start.
func (s Store) checkGuarantees(ctx context.Context, use storage.Use) (checks []storage.Check) {
	found, err := s.Try(ctx, use)
	if use.Publishes {
		checks = append(checks,
			storage.Check{Name: "checksums", Subject: s.String()}.Guarantee("P1", found.P1, found.Advice),
			storage.Check{Name: "conditional writes", Subject: s.String()}.Guarantee("P2", found.P2, found.Advice))
	}
	if err != nil && (!use.Publishes || !found.Weaker()) {
		c := storage.Check{Name: "trial", Subject: s.folder(use.Folder).String()}
		checks = append(checks, c.Found(storage.Warn, found.Advice, "is incomplete, so workers use slower fallback checks (%v)", err))
	}
	return checks
}
