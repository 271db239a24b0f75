package tasks

import (
	"context"
	"fmt"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
)

// openUpload returns the id of the upload that the ledger has recorded for the merge, and what that would replace.
// With no id the merge cannot go on, or need not.
func (t *task) openUpload(ctx context.Context) (id string, found *storage.Object, err error) {
	if found, err = t.stat(ctx); err != nil || t.upToDate(found) {
		return "", nil, err
	}
	if id := t.spec.Merge.Upload; id != "" {
		return id, found, nil
	}
	if err := t.abortEarlierTries(ctx); err != nil {
		return "", nil, err
	}
	view, err := t.OfferUpload(ctx, t.spec.File, t.spec.File.Stripe, t.keptAs)
	return view.GetUpload(), found, err
}

// mergeOnePart writes a small file as an upload, where a draft is not safe. The ledger records
// the upload like a large file's, and so has it aborted before a newer generation is published.
// It does not record the part, so the file stays staged whatever becomes of the upload.
func (t *task) mergeOnePart(ctx context.Context) error {
	upload, found, err := t.openUpload(ctx)
	if upload == "" {
		return err
	}
	f := t.spec.File
	etag, err := t.putPart(ctx, upload, 1, func(segments *segmentReader) (content storage.Content) {
		if t.inMemory != nil {
			content = t.inMemory.Content()
		} else {
			content = segments.content(t.spec.Merge.Parts[0])
		}
		content.Size, content.CRC = f.GetSize(), f.End.Crc // the sender's, as in a draft
		return content
	})
	if etag == "" {
		return err
	}
	return t.complete(ctx, upload, []storage.Part{{Number: 1, ETag: etag, CRC: &f.End.Crc}}, found)
}

// mergeUpload uploads the parts that are still in segments, has the ledger record them, and
// completes the upload. If every stripe was staged as a part, no data moves.
func (t *task) mergeUpload(ctx context.Context) error {
	upload, found, err := t.openUpload(ctx)
	if upload == "" {
		return err
	}
	f, plan := t.spec.File, t.spec.Merge
	var parts []storage.Part
	var sum chunk.Sum
	for _, p := range plan.Parts {
		part := storage.Part{Number: p.Number, ETag: p.Etag, CRC: &p.Crc}
		if part.ETag == "" {
			if part.ETag, err = t.putPart(ctx, upload, p.Number, func(segments *segmentReader) storage.Content { return segments.content(p) }); part.ETag == "" {
				return err
			}
			made := &wire.Part{Report: &wire.Report{File: f}, Upload: upload, Number: p.Number, Etag: part.ETag, Crc: p.Crc}
			if t.ViewAfter(ctx, &wire.Op{Kind: &wire.Op_Part{Part: made}}).GetUpload() != upload {
				return nil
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
		t.setDamaged(&wire.Damage{Upload: upload})
		return nil
	}
	// Uploading takes time, in which someone may have put a file at the path.
	if slices.ContainsFunc(plan.Parts, func(p *wire.PartPlan) bool { return p.Etag == "" && p.Number < int32(len(parts)) }) {
		if found, err = t.stat(ctx); err != nil || t.upToDate(found) {
			return err
		}
	}
	return t.complete(ctx, upload, parts, found)
}

// putPart uploads a part. With no ETag the merge cannot go on.
func (t *task) putPart(ctx context.Context, upload string, number int32, read func(*segmentReader) storage.Content) (etag string, err error) {
	segments := &segmentReader{ctx: ctx, staging: t.Staging}
	err = t.Retry(ctx, func() (err error) {
		etag, err = t.Dest.PutPart(ctx, job.Upload(t.spec.Path, upload), number, read(segments))
		return segments.readErrorOr(err)
	})
	switch {
	case err == nil:
		return etag, nil
	case storage.KindOf(err) == storage.NoUpload:
		t.setDamaged(&wire.Damage{Upload: upload})
		return "", nil
	}
	return "", t.reportIfDamaged(err)
}

// complete commits the upload over what was found, with the ledger's permission. Unless the commit is
// certain, a stat decides what became of it.
func (t *task) complete(ctx context.Context, upload string, parts []storage.Part, found *storage.Object) error {
	var err, unknown error
	var damage *wire.Damage
	for attempt := 1; attempt <= job.Attempts && damage == nil && ctx.Err() == nil; attempt++ {
		var commit storage.Commit
		var certain bool
		if err = t.makeWay(ctx, found); err != nil {
			break
		}
		if commit, err = t.Dest.PrepareCommit(ctx, job.Upload(t.spec.Path, upload), parts, t.spec.File.End.Crc, found, t.validity()); err == nil {
			if confirmed, _ := t.confirm(ctx, upload); !confirmed { // it fails only as the task or the session ends
				break
			}
			certain, err = commit(ctx)
		}
		if certain {
			t.setWritten(upload)
			return nil
		}
		kind := storage.KindOf(err)
		object, statErr := t.stat(ctx)
		if statErr == nil {
			found = object
		}
		switch {
		case statErr != nil:
			unknown = statErr
		case err == nil && t.isOwn(object):
			t.setWritten(upload)
			return nil
		case t.upToDate(object):
			return nil
		case err == nil || kind == storage.NoUpload:
			damage = &wire.Damage{Upload: upload}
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
func (t *task) reconcile(ctx context.Context, upload string, parts []storage.Part) *wire.Damage {
	stored, err := t.Dest.Parts(ctx, job.Upload(t.spec.Path, upload))
	if err != nil {
		return nil
	}
	damage, renamed := &wire.Damage{Upload: upload}, false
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
