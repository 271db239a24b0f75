package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const storeTimeout = 30 * time.Second // for one check

// Store is where a worker writes.
type Store storage.StoresConfig

// Run checks the buckets, and tests each kind of write on objects of
// its own, which it removes again.
func (s Store) Run(ctx context.Context) []Finding {
	if s.Directory != nil {
		return s.directory(ctx)
	}
	s.Staging = cmp.Or(s.Staging, s.Bucket.Folder(chunk.Reserved))
	findings, versioning := s.bucket(ctx, s.Bucket)
	if skew, ok := s.S3.ClockSkew(); ok {
		findings = append(findings, clock("the store", skew))
	}
	tests := []writeTest{{"multipart", multipart}}
	if reached := findings[0].Status == OK; reached {
		more, found := s.guarantees(ctx, s.Bucket.String(), &s.Bucket)
		if findings = append(findings, more...); found.UsesPut() {
			tests = append(tests, writeTest{"signed PUT", signedPut})
		}
	}
	if versioning != nil {
		findings = append(findings, s.runWriteTests(ctx, s.Bucket.Folder(chunk.Reserved), *versioning, Warn, tests...)...)
	}
	if s.StagingDirectory != nil {
		return append(findings, writable("staging", s.StagingDirectory))
	}
	if s.Staging.Bucket != s.Bucket.Bucket {
		var more []Finding
		more, versioning = s.bucket(ctx, s.Staging)
		findings = append(findings, more...)
	}
	if versioning != nil {
		findings = append(findings, s.runWriteTests(ctx, s.Staging, *versioning, Fail, writeTest{"staging", segments})...)
	}
	return findings
}

// guarantees runs the capability probe that a worker runs at startup, and says what it means
// for the guarantees P1 and P2 of the documentation. dest is nil for a directory.
func (s Store) guarantees(ctx context.Context, subject string, dest *storage.Location) ([]Finding, storage.Findings) {
	found, err := s.S3.Try(ctx, dest, s.Staging)
	fix := otherStore
	if err != nil {
		fix = storage.Advice(err)
	}
	finding := func(name, guarantee string, says func() (string, bool), refusal error) Finding {
		c := check{name, subject}
		switch sentence, weaker := says(); {
		case refusal != nil:
			return c.found(Fail, storage.Advice(refusal), "%s cannot be had, so workers refuse this store. %s", guarantee, sentence)
		case weaker:
			return c.found(Warn, fix, "%s is weaker. %s", guarantee, sentence)
		default:
			return c.ok("%s holds. %s", guarantee, sentence)
		}
	}
	p1, p2 := found.Refusals()
	findings := []Finding{finding("checksums", "P1", found.P1, p1), finding("conditional writes", "P2", found.P2, p2)}
	if dest == nil {
		findings[1].Check = "stale writes"
	}
	if err != nil && !found.Weaker() {
		findings = append(findings, check{"trial", s.Staging.String()}.found(Warn, fix, "is incomplete, so workers use slower fallback checks (%v)", err))
	}
	return findings, found
}

// bucket checks that a bucket is reachable. It returns a nil versioning state if nothing should be written there.
func (s Store) bucket(ctx context.Context, at storage.Location) ([]Finding, *storage.Versioning) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	c := check{"bucket", at.String()}
	if err := s.S3.Destination(at).Probe(ctx); err != nil {
		return []Finding{c.refused(err)}, nil
	}
	reached := c.ok("exists and may be listed")
	c = check{"versioning", at.Bucket}
	switch v, err := s.S3.Versioning(ctx, at.Bucket); {
	case err != nil:
		return []Finding{reached, c.found(Warn, storage.Advice(err), "is unknown, so writes were not tried, as they might leave versions (%v)", err)}, nil
	case v.Locked:
		return []Finding{reached, c.found(Warn, "keep --staging in a bucket without default retention",
			"has object lock with a default retention, so writes were not tried, and staged segments cannot be removed")}, nil
	case v.Enabled && at.Bucket == s.Staging.Bucket:
		return []Finding{reached, c.found(Warn,
			fmt.Sprintf("add a lifecycle rule that expires noncurrent versions and delete markers below %s, or keep --staging in an unversioned bucket", s.Staging),
			"is on, so every staged segment stays as an old version")}, &v
	case v.Enabled:
		return []Finding{reached, c.ok("is on; replaced files stay as old versions")}, &v
	default:
		return []Finding{reached, c.ok("is off")}, &v
	}
}

func (c check) refused(err error) Finding { return c.found(Fail, storage.Advice(err), "%v", err) }

// writeTest is a check that writes one object.
type writeTest struct {
	name string
	run  func(context.Context, testObject) Finding
}

// runWriteTests runs each test only if it may delete the test object. If it may not,
// the finding has the status given as unremovable.
func (s Store) runWriteTests(ctx context.Context, at storage.Location, v storage.Versioning, unremovable Status, tests ...writeTest) (findings []Finding) {
	erase := func(name string) error {
		// Also after an interrupt.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		defer cancel()
		return retryUnanswered(ctx, func() error { return s.S3.Erase(ctx, at, name, v) })
	}
	for _, t := range tests {
		name := "doctor-" + strings.ToLower(rand.Text())
		c := check{t.name, at.String()}
		if err := erase(name); err != nil {
			status := unremovable
			if v.Enabled {
				status = Warn // a worker need not remove versions
			}
			findings = append(findings, c.found(status, storage.Advice(err), "not tried, since objects there cannot be removed (%v)", err))
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, storeTimeout)
		findings = append(findings, t.run(attempt, newTestObject(c, s.S3, at, name)))
		cancel()
		if err := erase(name); err != nil {
			findings = append(findings, c.found(Fail, fmt.Sprintf("remove %s/%s", at, name), "the trial object was left behind (%v)", err))
		}
	}
	return findings
}

// directory checks a destination that is a directory, and its staging area.
func (s Store) directory(ctx context.Context) []Finding {
	found := writable("directory", s.Directory)
	switch {
	case s.StagingDirectory != nil && !strings.HasPrefix(s.StagingDirectory.String(), s.Directory.String()+"/"):
		return []Finding{found, writable("staging", s.StagingDirectory)}
	case s.Staging == storage.Location{}:
		return []Finding{found} // it holds the staging area too
	}
	findings, versioning := s.bucket(ctx, s.Staging)
	if skew, ok := s.S3.ClockSkew(); ok {
		findings = append(findings, clock("the store", skew))
	}
	if versioning != nil {
		if found.Status == OK {
			more, _ := s.guarantees(ctx, s.Directory.String(), nil)
			findings = append(findings, more...)
		}
		findings = append(findings, s.runWriteTests(ctx, s.Staging, *versioning, Fail, writeTest{"staging", segments})...)
	}
	return append([]Finding{found}, findings...)
}

func writable(name string, d *storage.Directory) Finding {
	c := check{name, d.String()}
	var limits []string
	d.Warn = func(limit error) { limits = append(limits, limit.Error()) }
	if err := d.Try(); err != nil {
		return c.found(Fail, "mount or create it, and let the workers' user write to it", "%v", err)
	}
	if limits != nil {
		return c.found(Warn, "mount it with the workers' user as its owner, and with modes that admit only those who may read every file", "%s", strings.Join(limits, "; "))
	}
	return c.ok("may be written to")
}
