package engine

import (
	"context"
	"fmt"
	"io"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

// mergeParts uploads the parts that are still in segments and completes the
// upload. If every stripe was staged as a part, no data moves.
func (r run) mergeParts(ctx context.Context) error {
	if object, err := r.look(ctx); err != nil || r.needless(object) {
		return err
	}
	f, plan := r.task.File, r.task.Merge
	upload := storage.Upload{Path: r.task.Path, ID: plan.Upload}
	if upload.ID == "" {
		view, err := r.openUpload(ctx, f)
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
			if part.ETag, err = r.makePart(ctx, upload, p); part.ETag == "" {
				return err
			}
		}
		parts = append(parts, part)
		sum.Add(p.Crc, p.Size)
	}
	if plan.More {
		return nil
	}
	// Not every store checks the whole object's CRC.
	if sum.CRC != f.End.Crc || sum.Size != f.GetSize() {
		r.damaged(&wire.Damage{Upload: upload.ID})
		return nil
	}
	if confirmed, err := r.confirm(ctx, upload.ID); !confirmed {
		return err
	}
	return r.complete(ctx, upload, parts)
}

// makePart uploads a part from segments and records it. With no ETag the merge
// cannot go on.
func (r run) makePart(ctx context.Context, upload storage.Upload, plan *wire.PartPlan) (etag string, err error) {
	err = r.retry(ctx, func() error {
		return r.fromSegments(ctx, plan.Pieces, func(body io.Reader) (err error) {
			etag, err = r.Destination.PutPart(ctx, upload, plan.Number, storage.Content{Reader: body, Size: plan.Size, CRC: plan.Crc})
			return err
		})
	})
	if storage.KindOf(err) == storage.NoUpload {
		r.damaged(&wire.Damage{Upload: upload.ID})
		return "", nil
	}
	if err != nil {
		return "", r.unlessDamage(err)
	}
	part := &wire.Part{Report: &wire.Report{File: r.task.File}, Upload: upload.ID, Number: plan.Number, Etag: etag, Crc: plan.Crc}
	if r.viewAfter(ctx, &wire.Op{Kind: &wire.Op_Part{Part: part}}).GetUpload() != upload.ID {
		return "", nil
	}
	return etag, nil
}

// complete completes the upload. No answer to that says what is at the path,
// so only a look decides.
func (r run) complete(ctx context.Context, upload storage.Upload, parts []storage.Part) error {
	var err, doubt error
	var damage *wire.Damage
	for attempt := 1; attempt <= attempts && damage == nil && ctx.Err() == nil; attempt++ {
		err = r.Destination.Complete(ctx, upload, parts, r.task.File.End.Crc)
		kind := storage.KindOf(err)
		object, lookErr := r.look(ctx)
		switch {
		case lookErr != nil:
			doubt = lookErr
		case err == nil && describe(object).Is(r.task.File):
			r.written(upload.ID)
			return nil
		case r.needless(object):
			return nil
		case err == nil || kind == storage.NoUpload:
			damage = &wire.Damage{Upload: upload.ID}
		case kind == storage.BadPart:
			damage = r.reconcile(ctx, upload, parts)
		default:
			if kind == storage.Unknown {
				doubt = err
			}
			_ = r.Scheduler.Sleep(ctx, delay(attempt)) // the loop checks ctx
		}
	}
	switch {
	case doubt != nil:
		return fmt.Errorf("%w: %w", errInDoubt, doubt)
	case damage != nil:
		r.damaged(damage)
		return nil
	}
	return err
}

// reconcile compares parts with what the upload holds. A part that was uploaded
// again with the same bytes may have a new ETag, which is taken over. It
// returns nil if completing is worth another try.
func (r run) reconcile(ctx context.Context, upload storage.Upload, parts []storage.Part) *wire.Damage {
	stored, err := r.Destination.Parts(ctx, upload)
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
