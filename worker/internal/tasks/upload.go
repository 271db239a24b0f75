package tasks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
)

// mergeUpload uploads the parts that are still in segments and completes the
// upload. If every stripe was staged as a part, no data moves.
func (t *task) mergeUpload(ctx context.Context) error {
	if object, err := t.stat(ctx); err != nil || t.upToDate(object) {
		return err
	}
	f, plan := t.spec.File, t.spec.Merge
	upload := storage.Upload{Path: t.spec.Path, ID: plan.Upload}
	if upload.ID == "" {
		view, err := t.OfferUpload(ctx, f, f.Stripe)
		if upload.ID = view.GetUpload(); upload.ID == "" {
			return err
		}
	}

	var parts []storage.Part
	var sum chunk.Sum
	for _, p := range plan.Parts {
		part := storage.Part{Number: p.Number, ETag: p.Etag, CRC: &p.Crc}
		if part.ETag == "" {
			var err error
			if part.ETag, err = t.makePart(ctx, upload, p); part.ETag == "" {
				return err
			}
		}
		parts = append(parts, part)
		sum.Add(p.Crc, p.Size)
	}
	if plan.More {
		return nil // the parts are recorded, and the next lease gets the rest of the plan
	}
	// Not every store checks the whole object's CRC.
	if sum.CRC != f.End.Crc || sum.Size != f.GetSize() {
		t.setDamaged(&wire.Damage{Upload: upload.ID})
		return nil
	}
	return t.complete(ctx, upload, parts)
}

// makePart uploads a part from segments and records it. With no ETag the merge
// cannot go on.
func (t *task) makePart(ctx context.Context, upload storage.Upload, plan *wire.PartPlan) (etag string, err error) {
	segments := &segmentReader{ctx: ctx, staging: t.Staging}
	err = t.Retry(ctx, func() (err error) {
		etag, err = t.Dest.PutPart(ctx, upload, plan.Number, segments.content(plan))
		return segments.readErrorOr(err)
	})
	if storage.KindOf(err) == storage.NoUpload {
		t.setDamaged(&wire.Damage{Upload: upload.ID})
		return "", nil
	}
	if err != nil {
		return "", t.reportIfDamaged(err)
	}
	part := &wire.Part{Report: &wire.Report{File: t.spec.File}, Upload: upload.ID, Number: plan.Number, Etag: etag, Crc: plan.Crc}
	if t.ViewAfter(ctx, &wire.Op{Kind: &wire.Op_Part{Part: part}}).GetUpload() != upload.ID {
		return "", nil
	}
	return etag, nil
}

// complete completes the upload. No answer from a bucket says what is at the path,
// so there only a stat decides.
func (t *task) complete(ctx context.Context, upload storage.Upload, parts []storage.Part) error {
	var err, unknown error
	var damage *wire.Damage
	for attempt := 1; attempt <= job.Attempts && damage == nil && ctx.Err() == nil; attempt++ {
		if err = t.commitUpload(ctx, upload, parts); errors.Is(err, errUnconfirmed) {
			err = nil
			break
		}
		if _, atomic := t.Dest.(storage.AtomicCompleter); atomic && err == nil {
			t.setWritten(upload.ID)
			return nil
		}
		kind := storage.KindOf(err)
		object, statErr := t.stat(ctx)
		switch {
		case statErr != nil:
			unknown = statErr
		case err == nil && describe(object).Is(t.spec.File):
			t.setWritten(upload.ID)
			return nil
		case t.upToDate(object):
			return nil
		case err == nil || kind == storage.NoUpload:
			damage = &wire.Damage{Upload: upload.ID}
		case kind == storage.BadPart:
			damage = t.reconcile(ctx, upload, parts)
		default:
			if kind == storage.Unknown {
				unknown = err
			}
			_ = t.Sleep(ctx, job.Backoff(attempt)) // the loop checks ctx
		}
	}
	switch {
	case unknown != nil:
		return fmt.Errorf("%w: %w", errUnknownOutcome, unknown)
	case damage != nil:
		t.setDamaged(damage)
		return nil
	}
	return err
}

// reconcile compares parts with what the upload holds. A part that was uploaded
// again with the same bytes may have a new ETag, which is taken over. It
// returns nil if completing is worth another try.
func (t *task) reconcile(ctx context.Context, upload storage.Upload, parts []storage.Part) *wire.Damage {
	stored, err := t.Dest.Parts(ctx, upload)
	if err != nil {
		return nil
	}
	damage, renamed := &wire.Damage{Upload: upload.ID}, false
	for i, want := range parts {
		j, found := slices.BinarySearchFunc(stored, want.Number, func(p storage.Part, number int32) int { return int(p.Number - number) })
		switch {
		case found && stored[j].CRC != nil && *stored[j].CRC == *want.CRC:
			parts[i].ETag, renamed = stored[j].ETag, renamed || stored[j].ETag != want.ETag
		case !found || stored[j].CRC != nil || stored[j].ETag != want.ETag:
			damage.Parts = append(damage.Parts, want.Number)
		}
	}
	if len(damage.Parts) == 0 && renamed {
		return nil
	}
	return damage // of the whole upload, if the listing explains nothing
}
