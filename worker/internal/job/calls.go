package job

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
	"chunkline/worker/internal/record"
)

const (
	firstBackoff = 100 * time.Millisecond
	// MaxBackoff is the longest pause between two attempts.
	MaxBackoff = time.Second
	// Attempts is how often a job tries the store before it reports a failure.
	Attempts = 3
)

// Backoff returns the pause that follows an attempt.
func Backoff(attempt int) time.Duration { return min(firstBackoff<<min(attempt, 8), MaxBackoff) }

// Submit sends op until the ledger answers. It fails only if ctx or the session ends.
func (e *Env) Submit(ctx context.Context, op *wire.Op) (*wire.Result, error) {
	for attempt := 0; ; attempt++ {
		result, err := e.Coordinator.Submit(ctx, op)
		if _, refused := errors.AsType[*wire.Refusal](err); refused || errors.Is(err, wire.ErrNewEpoch) {
			e.Stop(err)
			return nil, err
		}
		if err == nil {
			return result, nil
		}
		if err := e.Sleep(ctx, Backoff(attempt)); err != nil {
			return nil, err
		}
	}
}

// ViewAfter submits an op about one generation, and returns the ledger's view of
// that generation. It returns nil where Submit fails.
func (e *Env) ViewAfter(ctx context.Context, op *wire.Op) *wire.View {
	result, err := e.Submit(ctx, op)
	if err != nil {
		return nil
	}
	return result.Views[0]
}

// Retry calls the store again after a transient failure. It is for calls that do
// no harm if they take effect twice, or late.
func (e *Env) Retry(ctx context.Context, call func() error) error {
	for attempt := 1; ; attempt++ {
		err := call()
		kind := storage.KindOf(err)
		if err == nil || attempt == Attempts || kind != storage.Unknown && kind != storage.Unavailable ||
			errors.Is(err, storage.ErrHung) || e.Sleep(ctx, Backoff(attempt)) != nil {
			return err
		}
	}
}

// StoreSegment writes a segment and reports it. If the report never arrives, the
// sweep removes the segment.
func (e *Env) StoreSegment(ctx context.Context, b *record.Bundle, reports []*wire.Report) ([]*wire.View, error) {
	name := e.Terms().SegmentName(e.Worker, e.segments.Add(1))
	if err := e.Retry(ctx, func() error { return e.Staging.Put(ctx, name, b.Content()) }); err != nil {
		return nil, err
	}
	return e.reportSegment(ctx, name, reports)
}

func (e *Env) reportSegment(ctx context.Context, name string, reports []*wire.Report) ([]*wire.View, error) {
	result, err := e.Submit(ctx, &wire.Op{Kind: &wire.Op_Segment{Segment: &wire.Segment{Name: name, Reports: reports}}})
	return result.GetViews(), err
}

// OpenUpload is OfferUpload for a file that is about to be staged. It fails if the destination lacks room for all of it.
func (e *Env) OpenUpload(ctx context.Context, f *wire.File, stripe int64) (*wire.View, error) {
	if err := e.Dest.Room(f.GetSize()); err != nil {
		return nil, err
	}
	return e.OfferUpload(ctx, f, stripe, "")
}

// OfferUpload creates an upload for a generation that the ledger knows, and offers it
// to the ledger. Several workers may do so at once; the view names the upload that won.
// stripe is the length that the ledger has fixed, which may differ from the sender's hint in f.
// keptAs is empty unless the generation goes straight to that kept name.
func (e *Env) OfferUpload(ctx context.Context, f *wire.File, stripe int64, keptAs string) (*wire.View, error) {
	var id string
	file := StoredFile(f)
	file.PartSize, file.KeptAs = stripe*f.ChunkSize, keptAs
	if err := e.Retry(ctx, func() (err error) {
		id, err = e.Dest.CreateUpload(ctx, file)
		return err
	}); err != nil {
		return nil, err
	}
	id = wire.UploadID(keptAs, id)
	result, err := e.Submit(ctx, &wire.Op{Kind: &wire.Op_Upload{Upload: &wire.Upload{Key: f.Key, Id: id, Resend: f.Resend}}})
	if err != nil {
		return nil, err
	}
	view := result.Views[0]
	if view.Upload != id {
		if err := e.Abort(ctx, Upload(f.Key.Path, id)); err != nil {
			e.Log.Debug("an unused upload is left for the next cleanup", "path", f.Key.Path, "error", err)
		}
	}
	return view, nil
}

// Upload returns the upload that the ledger has under an id for a path.
func Upload(path, id string) (u storage.Upload) {
	u.Path, u.ID = wire.UploadAt(path, id)
	return u
}

// Abort aborts an upload.
func (e *Env) Abort(ctx context.Context, upload storage.Upload) error {
	return e.Retry(ctx, func() error { return e.Dest.Abort(ctx, upload) })
}

// StoredFile returns what the destination keeps about f beside its bytes.
func StoredFile(f *wire.File) storage.File {
	stored := storage.File{Generation: f.Key.Generation(), Meta: f.Meta, Lineage: f.Lineage}
	if f.Mtime != nil {
		stored.ModTime = f.Mtime.AsTime()
	}
	if f.Mode != nil {
		stored.Mode = new(fs.FileMode(*f.Mode))
	}
	for _, mode := range f.DirModes {
		stored.DirModes = append(stored.DirModes, fs.FileMode(mode))
	}
	return stored
}

// LogGap logs that Kafka has lost records.
func (e *Env) LogGap(gap *wire.Gap) {
	e.Log.Error("records were lost from Kafka", "topic", gap.Partition.Topic, "partition", gap.Partition.Number, "from", gap.First, "to", gap.End, "reason", gap.Reason)
}
