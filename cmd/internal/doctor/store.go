package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	storeTimeout = 30 * time.Second // for one check
)

// Store is where a worker writes.
type Store struct {
	S3      *storage.S3
	Dest    storage.Location
	Staging storage.Location
	// Directory, if set, is the destination in place of Dest.
	Directory *storage.Directory
}

// Examine checks the buckets, and tries out each kind of write on objects of
// its own, which it removes again.
func (s Store) Examine(ctx context.Context) []Finding {
	if s.Directory != nil {
		return s.directory(ctx)
	}
	scratch := s.Dest.Folder(chunk.Reserved)
	findings, versioning := s.bucket(ctx, s.Dest)
	if skew, ok := s.S3.ClockSkew(); ok {
		findings = append(findings, clock("the store", skew))
	}
	if reached := findings[0].Status == OK; reached {
		findings = append(findings, s.promises(ctx, &s.Dest)...)
	}
	if versioning != nil {
		findings = append(findings, s.tryOut(ctx, scratch, *versioning, Warn, trial{"signed PUT", signedPut}, trial{"multipart", multipart})...)
	}
	if s.Staging.Bucket != s.Dest.Bucket {
		var more []Finding
		more, versioning = s.bucket(ctx, s.Staging)
		findings = append(findings, more...)
	}
	if versioning != nil {
		findings = append(findings, s.tryOut(ctx, s.Staging, *versioning, Fail, trial{"staging", segments})...)
	}
	return findings
}

// promises runs the trial that a worker runs at its start, and says what that
// means for P1 and P2. The destination is nil if it is a directory.
func (s Store) promises(ctx context.Context, dest *storage.Location) []Finding {
	found, err := s.S3.Try(ctx, dest, s.Staging)
	var subject string
	if dest == nil {
		subject = s.Directory.String()
	} else {
		subject = dest.String()
	}
	mend := "accept this, or " + otherStore
	if err != nil {
		mend = storage.Advice(err)
	}
	finding := func(name, promise string, says func() (string, bool)) Finding {
		c := check{name, subject}
		sentence, weaker := says()
		if weaker {
			return c.found(Warn, mend, "%s is weaker. %s", promise, sentence)
		}
		return c.ok("%s holds. %s", promise, sentence)
	}
	findings := []Finding{finding("checksums", "P1", found.P1), finding("conditional writes", "P2", found.P2)}
	// A store that is known to check nothing leaves no other means.
	if findings[0].Status == Warn && err == nil {
		findings[0].Status, findings[0].Mend = Fail, otherStore
	}
	if dest == nil {
		findings[1].Check = "stale writes"
	}
	if err != nil && !found.Weaker() {
		findings = append(findings, check{"trial", s.Staging.String()}.found(Warn, mend, "is incomplete, so workers use slower means (%v)", err))
	}
	return findings
}

// bucket returns no versioning if nothing should be written there.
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

// trial is a check that writes one object.
type trial struct {
	name string
	run  func(context.Context, specimen) Finding
}

// tryOut writes only where it has been allowed to remove. Where not, the
// finding has the status unremovable.
func (s Store) tryOut(ctx context.Context, at storage.Location, v storage.Versioning, unremovable Status, trials ...trial) (findings []Finding) {
	erase := func(name string) error {
		// Also after an interrupt.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		defer cancel()
		return again(func() error { return s.S3.Erase(ctx, at, name, v) })
	}
	for _, t := range trials {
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
		findings = append(findings, t.run(attempt, newSpecimen(c, s.S3, at, name)))
		cancel()
		if err := erase(name); err != nil {
			findings = append(findings, c.found(Fail, fmt.Sprintf("remove %s/%s", at, name), "the trial object was left behind (%v)", err))
		}
	}
	return findings
}
