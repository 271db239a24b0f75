package tasks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
	"chunkline/worker/internal/job"
)

// A lease cannot stop a frozen process from writing when it wakes, so the destination
// has to refuse the write. Both kinds of merge therefore keep one order: begin something
// that expires or can be revoked, have the ledger confirm the lease, then commit.

const (
	// What is in a draft is lost with its lease, so a draft waits this many lease
	// periods for a staging area that is down.
	stagingWaitLeases = 4
	// maxDamage bounds the segments of one report, and with that its log entry.
	maxDamage = 4096
)

// merge publishes a large file by completing its upload, and a small one as a draft.
func (t *task) merge(ctx context.Context) error {
	if t.spec.Merge.Diverted != wire.NotKept && t.divert(ctx) {
		return nil
	}
	if t.waitsInKafka() {
		return t.recall(ctx)
	}
	// A destination without parts reports an upload as gone, which has its parts restored from Kafka.
	if t.spec.Merge.Multipart && (t.Dest.TakesParts() || t.spec.Merge.Upload != "") {
		return t.mergeUpload(ctx)
	}
	// An earlier holder may still complete the upload that it has left, and a draft would
	// then write the file twice. An empty file's upload may be one that the store rejected.
	if t.spec.Merge.Upload == "" || t.spec.File.GetSize() == 0 || !t.Dest.TakesParts() {
		err := t.mergeDraft(ctx) // the way of a small file
		if !errors.Is(err, storage.ErrNeedsUpload) {
			return err
		}
		if storage.Denied(err) {
			t.Log.Warn("a presigned PUT was denied; trying an upload", "path", t.spec.Path)
		}
	}
	return t.mergeOnePart(ctx)
}

// validity is how long a prepared write may be taken. The rest of the lease allows for
// clocks that run at different rates.
func (t *task) validity() time.Duration { return time.Duration(t.spec.Lease) * 9 / 10 }

// confirm asks the ledger whether the lease still holds, and for permission to commit.
func (t *task) confirm(ctx context.Context, upload string) (bool, error) {
	op := &wire.Confirm{Token: t.spec.Token, Upload: upload, Diverted: t.keptAs != ""}
	if t.way != nil {
		op.Kept, op.Absorbs = t.way.kept, t.way.absorbs
	}
	result, err := t.Submit(ctx, &wire.Op{Kind: &wire.Op_Confirm{Confirm: op}})
	return result.GetConfirmed(), err
}

// upToDate reports whether the object is this generation, a newer one or an edit that stays, and if so
// makes that the outcome.
func (t *task) upToDate(object *storage.Object) bool {
	found, f := describe(object), t.spec.File
	switch {
	case t.keptAs != "" && t.isOwn(object):
		t.setWritten("")
	case t.keptAs == "" && (found.Is(f) || found.Supersedes(f) || t.spec.Merge.SpareEdits && found.MayBeEditOf(f)):
		t.setFound(object)
	default:
		return false
	}
	return true
}

// isOwn reports whether the object is the generation being merged, at its path or at its kept name.
func (t *task) isOwn(object *storage.Object) bool {
	if object == nil {
		return false
	}
	own := *object
	own.Kept = own.Kept && t.keptAs == ""
	return describe(&own).Is(t.spec.File)
}

// mergeDraft writes the whole file under this lease, from memory or from segments.
func (t *task) mergeDraft(ctx context.Context) (err error) {
	write := storage.Write{
		File: job.StoredFile(t.spec.File), Size: t.spec.File.GetSize(), CRC: t.spec.File.End.Crc,
		Within: t.validity(),
	}
	write.KeptAs = t.keptAs
	for attempt := 1; attempt <= job.Attempts; attempt++ {
		// A path that is thought to be new needs no stat, since the write is conditional.
		if t.spec.Merge.Occupied || attempt > 1 {
			if write.Replace, err = t.stat(ctx); err != nil || t.upToDate(write.Replace) {
				return err
			}
		}
		var again bool
		if again, err = t.writeDraft(ctx, write); !again {
			return err
		}
	}
	return t.reportIfDamaged(err)
}

// writeDraft makes one attempt, and reports whether another is worth while.
func (t *task) writeDraft(ctx context.Context, write storage.Write) (again bool, err error) {
	var draft storage.Draft
	if err = t.makeWay(ctx, write.Replace); err == nil {
		draft, err = t.begin(ctx, write)
	}
	if err != nil {
		return storage.KindOf(err) == storage.Changed, err
	}
	defer draft.Close()
	if confirmed, err := t.confirm(ctx, ""); !confirmed {
		return false, err
	}
	segments := &segmentReader{ctx: ctx, staging: t.Staging}
	if filled, err := t.fill(ctx, draft, segments); !filled {
		return false, err
	}
	err = segments.readErrorOr(draft.Publish(ctx)) // a store may read the segments only now
	_, unread := errors.AsType[*readError](err)
	switch kind := storage.KindOf(err); {
	case err == nil:
		t.setWritten("")
		return false, nil
	case kind == storage.Unknown && !unread: // without the whole body, the destination cannot have committed
		return false, fmt.Errorf("%w: %w", errUnknownOutcome, err)
	default:
		return unread || kind == storage.Changed || errors.Is(err, storage.ErrExpired), err
	}
}

// begin begins a draft. If the disk lacks room for the file's size, it may still have room for its data.
func (t *task) begin(ctx context.Context, write storage.Write) (storage.Draft, error) {
	lease := t.lease()
	draft, full := t.Dest.Begin(ctx, lease, write)
	if !storage.Full(full) {
		return draft, full
	}
	if t.inMemory != nil {
		write.Holes = write.Size - storage.DataSize(t.inMemory.Content())
	} else if whole, _ := t.eachPiece(ctx, func(piece *wire.Piece) { write.Holes += piece.Size - t.dataIn(piece) }); !whole {
		return nil, full
	}
	if write.Holes == 0 {
		return nil, full
	}
	return t.Dest.Begin(ctx, lease, write)
}

// reportIfDamaged turns a segment that read wrong at every attempt into the outcome.
func (t *task) reportIfDamaged(err error) error {
	if failure, ok := errors.AsType[*readError](err); ok && failure.damaged {
		t.setDamaged(&wire.Damage{Segments: []string{failure.segment}})
		return nil
	}
	return err
}

// fill appends the file to its draft. It gives up with no error if the ledger no longer
// wants the merge, or if segments are damaged. After the first damaged segment it only
// searches for more, so that one restore from Kafka repairs them all.
func (t *task) fill(ctx context.Context, draft storage.Draft, segments *segmentReader) (filled bool, err error) {
	if t.inMemory != nil {
		err := draft.Append(ctx, t.inMemory.Content())
		return err == nil, err
	}
	lost := map[string]bool{}
	filled, err = t.eachPart(ctx, func(part *wire.PartPlan) error {
		if len(lost) == 0 {
			err := t.appendPart(ctx, draft, segments, part)
			failure, unread := errors.AsType[*readError](err)
			if !unread || !failure.damaged {
				return err
			}
			lost[failure.segment] = true
		}
		return t.findLost(ctx, part.Pieces, lost)
	})
	if len(lost) > 0 {
		t.setDamaged(&wire.Damage{Segments: slices.Sorted(maps.Keys(lost))})
		return false, nil
	}
	return filled, err
}

// eachPart goes through the merge plan, which the ledger gives a page at a time, and
// reports whether it came to the end.
func (t *task) eachPart(ctx context.Context, each func(*wire.PartPlan) error) (bool, error) {
	for plan := t.spec.Merge; plan != nil; {
		next := &wire.Confirm{Token: t.spec.Token, Diverted: t.keptAs != ""}
		for _, part := range plan.Parts {
			if err := each(part); err != nil {
				return false, err
			}
			next.NextPart = part.Number + 1
		}
		if !plan.More {
			return true, nil
		}
		result, err := t.Submit(ctx, &wire.Op{Kind: &wire.Op_Confirm{Confirm: next}})
		if err != nil {
			return false, err
		}
		plan = result.NextPage
	}
	return false, nil
}

func (t *task) appendPart(ctx context.Context, draft storage.Draft, segments *segmentReader, part *wire.PartPlan) error {
	for deadline := t.Now().Add(stagingWaitLeases * time.Duration(t.spec.Lease)); ; {
		err := t.Retry(ctx, func() error { return segments.readErrorOr(draft.Append(ctx, segments.content(part))) })
		failure, unread := errors.AsType[*readError](err)
		if !unread || failure.damaged || t.Now().After(deadline) || t.Sleep(ctx, job.MaxBackoff) != nil {
			return err
		}
	}
}

// findLost adds the segments that lack their piece's last byte.
func (t *task) findLost(ctx context.Context, pieces []*wire.Piece, lost map[string]bool) error {
	for _, p := range pieces {
		if lost[p.Segment] || len(lost) == maxDamage {
			continue
		}
		switch body, err := t.Staging.Read(ctx, p.Segment, p.Offset+p.Size-1, 1); {
		case err == nil:
			body.Close()
		case storage.KindOf(err) == storage.Missing:
			lost[p.Segment] = true
		default:
			return err
		}
	}
	return nil
}
