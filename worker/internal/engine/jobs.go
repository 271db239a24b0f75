package engine

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	firstDelay = 100 * time.Millisecond
	maxDelay   = time.Second
	// attempts is how often a job tries the store before it takes another way.
	attempts = 3
)

// jobs is the part of the engine that jobs may use. All of it is safe for
// concurrent use.
type jobs struct {
	Config
	stop     context.CancelCauseFunc
	terms    atomic.Pointer[wire.Terms]
	segments atomic.Uint64
}

func delay(attempt int) time.Duration { return min(firstDelay<<min(attempt, 8), maxDelay) }

// submit sends op until the ledger answers. It fails only if ctx ends or the
// engine has stopped.
func (j *jobs) submit(ctx context.Context, op *wire.Op) (*wire.Result, error) {
	op = j.terms.Load().Fit(op)
	for attempt := 0; ; attempt++ {
		result, err := j.Coordinator.Submit(ctx, op)
		if _, refused := errors.AsType[*wire.Refusal](err); refused || errors.Is(err, wire.ErrNewEpoch) {
			j.stop(err)
			return nil, err
		}
		if err == nil {
			return result, nil
		}
		if err := j.Scheduler.Sleep(ctx, delay(attempt)); err != nil {
			return nil, err
		}
	}
}

// viewAfter submits an op about one generation. The view is nil after a failure.
func (j *jobs) viewAfter(ctx context.Context, op *wire.Op) *wire.View {
	result, err := j.submit(ctx, op)
	if err != nil {
		return nil
	}
	return result.Views[0]
}

// retry calls the store again after a failure that may pass. It is for calls
// that do no harm if they take effect twice, or late.
func (j *jobs) retry(ctx context.Context, call func() error) error {
	for attempt := 1; ; attempt++ {
		err := call()
		kind := storage.KindOf(err)
		if err == nil || attempt == attempts || kind != storage.Unknown && kind != storage.Unavailable ||
			j.Scheduler.Sleep(ctx, delay(attempt)) != nil {
			return err
		}
	}
}

// openUpload creates an upload for a generation that has been announced, and
// offers it to the ledger. The view names the upload that won.
func (j *jobs) openUpload(ctx context.Context, f *wire.File) (*wire.View, error) {
	var id string
	if err := j.retry(ctx, func() (err error) {
		id, err = j.Destination.CreateUpload(ctx, storedFile(f))
		return err
	}); err != nil {
		return nil, err
	}
	result, err := j.submit(ctx, &wire.Op{Kind: &wire.Op_Upload{Upload: &wire.Upload{Key: f.Key, Id: id}}})
	if err != nil {
		return nil, err
	}
	view := result.Views[0]
	if view.Upload != id {
		if err := j.abort(ctx, storage.Upload{Path: f.Key.Path, ID: id}); err != nil {
			j.Log.Debug("an unused upload is left to be tidied", "path", f.Key.Path, "error", err)
		}
	}
	return view, nil
}

func (j *jobs) viewer() viewer {
	if j.Directory != nil {
		return j.Directory
	}
	return j.Destination
}

func (j *jobs) abort(ctx context.Context, upload storage.Upload) error {
	if j.Directory != nil {
		return nil // the upload is in a former destination, and cannot reach this one
	}
	return j.retry(ctx, func() error { return j.Destination.Abort(ctx, upload) })
}

func storedFile(f *wire.File) storage.File {
	stored := storage.File{Generation: f.Key.Generation(), Meta: f.Meta}
	if f.Mtime != nil {
		stored.ModTime = f.Mtime.AsTime()
	}
	if f.Mode != nil {
		stored.Mode = new(fs.FileMode(*f.Mode))
	}
	return stored
}

// reason makes an error fit for the ledger.
func reason(err error) string { return chunk.Shorten(err.Error(), 512) }
