package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
)

const (
	trialFolder  = "trial"
	trialTimeout = 30 * time.Second
	// cleanupTimeout is short enough for a worker that is told to stop during its trial.
	cleanupTimeout = 5 * time.Second
	// trialAbandoned is the age past which no trial is still using its object.
	trialAbandoned = 2 * trialTimeout

	trialAttempts     = 8
	firstTrialBackoff = 10 * time.Millisecond
)

var errLocked = errors.New("the bucket's object lock would keep the trial's object")

// Try runs the trial, a capability probe. It finds out which checksums and conditions
// the store honours, by writing small objects below the reserved name and removing them. From then on s uses
// the strongest checks that work in those buckets. The destination is nil if it
// is a directory.
//
// The findings are valid even with an error, which says why something could not be
// tested. The fallback checks stay in use for that, and Try may be called again.
func (s *S3) Try(ctx context.Context, dest *Location, staging Location) (Findings, error) {
	var destErr, stagingErr error
	var both sync.WaitGroup
	both.Go(func() { stagingErr = s.runTrial(ctx, staging, (*trial).staging, nil) })
	if dest != nil {
		destErr = s.runTrial(ctx, *dest, (*trial).destination, (*trial).tryUploads)
	}
	both.Wait()
	if dest == nil {
		return Findings{directory: true}, stagingErr
	}
	found := Findings{dest: s.capabilitiesOf(dest.Bucket), accepted: s.acceptUnsafe}
	if destErr != nil {
		found.cause = chunk.Shorten(strings.Join(strings.Fields(destErr.Error()), " "), 200)
	}
	return found, cmp.Or(destErr, stagingErr)
}

// trialsAt returns the folder for trials at a destination or staging area.
func trialsAt(at Location) Location {
	if !strings.HasSuffix("/"+at.Prefix, "/"+ownFolder+"/") {
		at = at.Folder(ownFolder)
	}
	return at.Folder(trialFolder)
}

// trial uses one key. Its uploads are opened after its object is written and
// aborted before that is removed, so the object leads to all that it left. Where
// no object may be written, only a listing of uploads does.
type trial struct {
	folder     s3Folder
	file       File
	versioning Versioning
	found      capabilities
}

// runTrial runs steps. If an object could not be removed again, it runs only withoutObject, which may be nil.
func (s *S3) runTrial(ctx context.Context, at Location, steps, withoutObject func(*trial, context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	// The percent sign shows whether a listing encodes keys.
	name := chunk.Generation{Path: strings.ToLower(rand.Text()) + "%", Created: time.Now(), ID: "trial"}
	t := &trial{folder: s3Folder{s, trialsAt(at)}, file: File{Generation: name}}
	if err := t.checkRemovable(ctx); err != nil {
		if withoutObject != nil && KindOf(err) == Refused {
			err = cmp.Or(withoutObject(t, ctx), err)
			s.recordCapabilities(at.Bucket, t.found)
		}
		return err
	}
	err := steps(t, ctx)
	s.recordCapabilities(at.Bucket, t.found)

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if failure := retryStep(ctx, func() error { return t.erase(ctx) }); failure != nil && err == nil {
		return fmt.Errorf("the trial's object is left for the sweep: %w", failure)
	}
	return err
}

// checkRemovable checks that the trial may delete its object. It comes before any write, so that nothing is left behind.
func (t *trial) checkRemovable(ctx context.Context) error {
	return retryStep(ctx, func() (err error) {
		if t.versioning, err = t.folder.Versioning(ctx, t.folder.Bucket); err != nil {
			return err
		}
		if t.versioning.Locked {
			return &Error{Op: "try the store", Kind: Refused, Err: errLocked}
		}
		return t.erase(ctx)
	})
}

func (t *trial) erase(ctx context.Context) error {
	return t.folder.Erase(ctx, t.folder.Location, t.file.Path, t.versioning)
}

// abortAll aborts the uploads on the trial's key, under whatever ids they are listed.
func (t *trial) abortAll(ctx context.Context) error {
	d := s3Destination{t.folder}
	uploads, _, err := d.listUploads(ctx, t.file.Path)
	for _, upload := range uploads {
		err = cmp.Or(err, d.Abort(ctx, upload))
	}
	return err
}

// retryStep retries a step with backoff, unless the bucket's settings forbid it. Other refusals
// may be transient: a store that keeps objects as files refuses a write whose folder
// another trial has just removed.
func retryStep(ctx context.Context, step func() error) error {
	var failure error // says more than the context's error
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		if failure = step(); Denied(failure) || errors.Is(failure, errLocked) {
			return struct{}{}, nil
		}
		return struct{}{}, failure
	}, backoff.WithMaxTries(trialAttempts), backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: firstTrialBackoff, Multiplier: 2, MaxInterval: trialTimeout}))
	return failure
}

// SweepTrials removes what was left at a destination or staging area by trials
// that were cut short, as when their process was killed.
func (s *S3) SweepTrials(ctx context.Context, at Location) error {
	folder := s3Folder{s, trialsAt(at)}
	for object := range s.core.ListObjectsIter(ctx, at.Bucket, minio.ListObjectsOptions{Prefix: folder.Prefix, Recursive: true}) {
		if object.Err != nil {
			return classify("list trials", object.Err)
		}
		now, known := s.transport.clock.at(time.Now())
		if !known || now.Sub(object.LastModified) < trialAbandoned {
			continue
		}
		t := &trial{folder: folder}
		t.file.Path = strings.TrimPrefix(object.Key, folder.Prefix)
		if err := t.abortAll(ctx); err != nil && !Denied(err) {
			return err
		}
		if err := t.checkRemovable(ctx); err != nil {
			return err
		}
	}
	if m := s.capabilitiesOf(at.Bucket); m.part.tried && m.expiry == untried {
		return folder.abortOldUploads(ctx)
	}
	return nil
}

// abortOldUploads aborts the uploads of trials that wrote no object.
func (f s3Folder) abortOldUploads(ctx context.Context) error {
	page, err := f.core.ListMultipartUploads(ctx, f.Bucket, f.Prefix, "", "", "", pageSize)
	if err != nil {
		return classify("list uploads", err)
	}
	now, known := f.transport.clock.at(time.Now())
	for _, u := range page.Uploads {
		key := f.capabilitiesOf(f.Bucket).listedKeys.decode(u.Key, f.Prefix, page.EncodingType == claimedEncoding)
		if name, ours := strings.CutPrefix(key, f.Prefix); ours && known && now.Sub(u.Initiated) >= trialAbandoned {
			err = cmp.Or(err, s3Destination{f}.Abort(ctx, Upload{Path: name, ID: u.UploadID}))
		}
	}
	return err
}
