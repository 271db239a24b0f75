package s3

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const checkTimeout = 30 * time.Second // for one check

// Check checks the bucket, runs the trial, and tests each kind of write on an object of its own.
func (s Store) Check(ctx context.Context, use storage.Use) []storage.Check {
	probing, cancel := context.WithTimeout(ctx, checkTimeout)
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
	if skew, ok := s.transport.clock.skew(); ok {
		checks = append(checks, storage.Check{Subject: "the store", Skew: &skew})
	}
	if err == nil {
		checks = append(checks, s.checkGuarantees(ctx, use)...)
	}
	if versions == nil {
		return checks
	}
	if own := s.folder(chunk.Reserved); use.Publishes {
		checks = append(checks, own.testWrite(ctx, "multipart", *versions, storage.Warn, writeTest.multipart)...)
		if s.known.get().fencesPut(1) {
			checks = append(checks, own.testWrite(ctx, "signed PUT", *versions, storage.Warn, writeTest.signedPut)...)
		}
	}
	if use.Stages {
		checks = append(checks, s.folder(use.Folder).testWrite(ctx, "staging", *versions, storage.Fail, writeTest.segments)...)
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

// testWrite runs a test only if it may remove the test's object. If it may not,
// the check has the status given as unremovable.
func (s Store) testWrite(ctx context.Context, name string, v versioning, unremovable storage.Status, test func(writeTest, context.Context) storage.Check) []storage.Check {
	key, c := "doctor-"+strings.ToLower(rand.Text()), storage.Check{Name: name, Subject: s.String()}
	erase := func() error {
		// Also after an interrupt.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
		defer cancel()
		return retryUnanswered(ctx, func() error { return s.erase(ctx, key, v) })
	}
	if err := erase(); err != nil {
		if v.Enabled {
			unremovable = storage.Warn // a worker need not remove versions
		}
		return []storage.Check{c.Found(unremovable, adviceOn(err), "not tried, since objects there cannot be removed (%v)", err)}
	}
	attempt, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	checks := []storage.Check{test(writeTest{s, c, storage.File{Generation: chunk.Generation{Path: key, Created: time.Now(), ID: key}}}, attempt)}
	if err := erase(); err != nil {
		checks = append(checks, c.Found(storage.Fail, fmt.Sprintf("remove %s/%s", s, key), "the trial object was left behind (%v)", err))
	}
	return checks
}
