package s3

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
	"chunkline/source/retry"
	"chunkline/storage"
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

// Try finds out which checksums and conditions the store honours, by writing small objects
// below the reserved name and removing them. From then on s uses the strongest checks that work.
func (s Store) Try(ctx context.Context, use storage.Use) (storage.Findings, error) {
	var destErr, stagingErr error
	var staging sync.WaitGroup
	if use.Stages {
		staging.Go(func() { stagingErr = s.runTrial(ctx, (*trial).staging, nil) })
	}
	if use.Publishes {
		destErr = s.runTrial(ctx, (*trial).destination, (*trial).tryUploads)
	}
	staging.Wait()
	err := cmp.Or(destErr, stagingErr)
	return s.findings(err), err
}

// trials returns the folder for trials.
func (s Store) trials() Store {
	if !strings.HasSuffix("/"+s.Prefix, "/"+chunk.Reserved+"/") {
		s = s.folder(chunk.Reserved)
	}
	return s.folder(trialFolder)
}

// trial uses one key. Its uploads are opened after its object is written and
// aborted before that is removed, so the object leads to all that it left. Where
// no object may be written, only a listing of uploads does.
type trial struct {
	Store
	file     storage.File
	versions versioning
	found    capabilities
}

// runTrial runs steps. If an object could not be removed again, it runs only withoutObject, which may be nil.
func (s Store) runTrial(ctx context.Context, steps, withoutObject func(*trial, context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	// The percent sign shows whether a listing encodes keys.
	name := chunk.Generation{Path: strings.ToLower(rand.Text()) + "%", Created: time.Now(), ID: "trial"}
	t := &trial{Store: s.trials(), file: storage.File{Generation: name}}
	if err := t.checkRemovable(ctx); err != nil {
		if withoutObject != nil && storage.KindOf(err) == storage.Refused {
			err = cmp.Or(withoutObject(t, ctx), err)
			s.known.record(t.found)
		}
		return err
	}
	err := steps(t, ctx)
	s.known.record(t.found)

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if failure := retryStep(ctx, func() error { return t.remove(ctx) }); failure != nil && err == nil {
		return fmt.Errorf("the trial's object is left for the sweep: %w", failure)
	}
	return err
}

// checkRemovable checks that the trial may delete its object. It comes before any write, so that nothing is left behind.
func (t *trial) checkRemovable(ctx context.Context) error {
	return retryStep(ctx, func() (err error) {
		if t.versions, err = t.versioning(ctx); err != nil {
			return err
		}
		if t.versions.Locked {
			return &storage.Error{Op: "try the store", Kind: storage.Refused, Err: errLocked}
		}
		return t.remove(ctx)
	})
}

func (t *trial) remove(ctx context.Context) error {
	return t.erase(ctx, t.file.Path, t.versions)
}

// abortAll aborts the uploads on a key, or with "" on any, that were created
// by the given time, under whatever ids they are listed. The zero time is no limit.
func (s Store) abortAll(ctx context.Context, key string, createdBy time.Time) error {
	uploads, _, err := s.listUploads(ctx, key)
	for upload, created := range uploads {
		if createdBy.IsZero() || !created.After(createdBy) {
			err = cmp.Or(err, s.Abort(ctx, upload))
		}
	}
	return err
}

// retryStep retries a step with backoff, unless the bucket's settings forbid it. Other refusals
// may be transient: a store that keeps objects as files refuses a write whose folder
// another trial has just removed.
func retryStep(ctx context.Context, step func() error) error {
	return retry.Policy{Initial: firstTrialBackoff, Max: trialTimeout, Attempts: trialAttempts}.Do(ctx, func() error {
		err := step()
		if storage.Denied(err) || errors.Is(err, errLocked) {
			return backoff.Permanent(err)
		}
		return err
	})
}

// Sweep removes what was left by trials that were cut short, as when their process was killed.
func (s Store) Sweep(ctx context.Context) error {
	folder := s.trials()
	for object := range s.core.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: folder.Prefix, Recursive: true}) {
		if object.Err != nil {
			return classify("list trials", object.Err)
		}
		now, known := s.transport.clock.At(time.Now())
		if !known || now.Sub(object.LastModified) < trialAbandoned {
			continue
		}
		t := &trial{Store: folder}
		t.file.Path = strings.TrimPrefix(object.Key, folder.Prefix)
		if err := t.abortAll(ctx, t.file.Path, time.Time{}); err != nil && !storage.Denied(err) {
			return err
		}
		if err := t.checkRemovable(ctx); err != nil {
			return err
		}
	}
	// Where trials may write no object, only a listing leads to their uploads.
	now, known := s.transport.clock.At(time.Now())
	if m := s.known.get(); known && m.part.tried && m.expiry == untried {
		return folder.abortAll(ctx, "", now.Add(-trialAbandoned))
	}
	return nil
}
