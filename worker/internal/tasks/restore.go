package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/record"
)

// errOvertaken means that the generation no longer needs what is being restored.
var errOvertaken = errors.New("the generation has moved on")

// restore reads lost chunks from Kafka and stages them in segments. From there
// the generation takes the same way as any other.
func (t *task) restore(ctx context.Context) error {
	f := t.spec.File
	generation, wanted := f.Key.Generation(), wire.Ranges(slices.Clone(t.spec.Restore.Wanted))
	if err := t.mayRestore(wanted); err != nil {
		return err
	}
	var read wire.Ranges
	var found []record.Located
	var cost int64
	var failure, refused error
	var differing wire.Ranges // the chunks of recipes and references that cannot be used
	flush := func() {
		if len(found) > 0 && failure == nil {
			failure = t.restage(ctx, f, found)
		}
		found, cost = nil, 0
	}
	keep := func(origin *wire.Origin, r record.Record) {
		learned, err := f.Learn(r.File())
		if err != nil {
			if r.Signer != f.Signer && endsOrigin(r, origin) { // its sender has been renamed
				refused = err
			}
			return // not one of the records that were recorded
		}
		f, wanted = learned, wanted.Without(r.Chunk.Index, r.Chunk.Index+1)
		read = read.With(r.Chunk.Index, r.Chunk.Index+1)
		found = append(found, record.Located{Partition: record.Partition{Topic: origin.Topic, Number: origin.Partition}, Record: r})
		if cost += r.Cost(); cost >= t.Budget/maxRestores || len(found) == record.MaxBundle {
			flush()
		}
	}
	// A delta's chunks can be restored for as long as the destination has its base.
	resolve := func(origin *wire.Origin, r record.Record) {
		reference := r.Chunk
		piece := max(1, t.Budget/maxRestores/2/reference.ChunkSize)
		for first, end := range wanted.Intersect(wire.Ranges{reference.Index, reference.Index + reference.Chunks()}).Runs() {
			for first < end && failure == nil {
				var chunks []chunk.Record
				err := job.ErrBaseDiffers
				if len(differing) == 0 && !t.spec.Restore.WithoutBase && (reference.IsRecipe() || !t.spec.Restore.OnlyRecipes) {
					chunks, err = t.Resolve(ctx, reference, first, min(piece, end-first))
				}
				for i := range chunks {
					keep(origin, r.With(&chunks[i]))
				}
				if first += int64(len(chunks)); errors.Is(err, job.ErrBaseDiffers) {
					differing, first = differing.With(first, end), end
				} else {
					failure = cmp.Or(failure, err)
				}
			}
		}
	}
	for _, origin := range t.spec.Restore.Origins {
		if len(wanted) == 0 {
			break
		}
		err := t.Kafka.Reread(ctx, origin, func(r record.Record) bool {
			switch c := r.Chunk; {
			case wasRefused(r, generation, origin):
				refused = r.Fault
			case c == nil || c.Cancel != "" || c.Path != generation.Path || c.Compare(generation) != 0:
			case c.Base != nil:
				resolve(origin, r)
			case wanted.Has(c.Index):
				keep(origin, r)
			}
			return failure == nil && len(wanted) > 0
		})
		if failure = cmp.Or(failure, err); failure != nil {
			break
		}
	}
	flush()
	if failure == nil || storage.Full(failure) {
		t.rereads.note(generation, read, t.Now(), failure)
	}
	if storage.Full(failure) {
		return failure
	}
	if failure == nil && len(wanted) > 0 && refused != nil { // they are not gone, so they must not be forgotten
		failure = fmt.Errorf("its records cannot be read again: %w", refused)
	}
	done := &wire.Done{Gone: wanted, BaseDiffers: len(wanted.Intersect(differing)) > 0}
	if failure == nil && len(wanted) > 0 {
		done.Truncated, failure = t.findTruncations(ctx)
	}
	switch {
	case failure == nil:
		t.finish.Outcome = &wire.Finish_Done{Done: done}
	case !errors.Is(failure, errOvertaken):
		return errors.New(failure.Error()) // whatever its kind, it is no refusal of the path
	}
	return nil
}

// mayRestore fails if reading the chunks again would be in vain for the time being.
func (t *task) mayRestore(wanted wire.Ranges) error {
	f := t.spec.File
	if err := t.MayStage(f, min(wanted.Count()*f.ChunkSize, t.Budget/maxRestores)); err != nil {
		return err
	}
	return t.rereads.check(f.Key.Generation(), wanted, t.Now(), time.Duration(t.spec.Lease))
}

// wasRefused reports whether r is a record of the generation that other keys or trust settings would let through.
func wasRefused(r record.Record, generation chunk.Generation, origin *wire.Origin) bool {
	refusal := r.Refusal
	return refusal != nil && refusal.Named != nil && refusal.Named.Generation == generation &&
		(refusal.Untrusted && endsOrigin(r, origin) || !refusal.Untrusted && refusal.Retryable)
}

// endsOrigin reports whether r is an origin's first or last record. Anyone can name a generation, but those two are
// known to be its own.
func endsOrigin(r record.Record, origin *wire.Origin) bool {
	return r.Offset == origin.First || r.Offset == origin.Last
}

// findTruncations asks whether chunks are gone because their logs were truncated, and
// reports each such gap. The group may never have noticed it.
func (t *task) findTruncations(ctx context.Context) (found bool, err error) {
	for _, o := range t.spec.Restore.Origins {
		if o.LeaderEpoch == nil {
			continue
		}
		end, err := t.Kafka.EndOfEpoch(ctx, record.Partition{Topic: o.Topic, Number: o.Partition}, *o.LeaderEpoch)
		if err != nil {
			return false, err
		}
		if end > o.Last {
			continue
		}
		gap := &wire.Gap{Partition: &wire.Partition{Topic: o.Topic, Number: o.Partition}, First: end, End: o.Last + 1, Reason: wire.GapDiverged, LeaderEpoch: o.LeaderEpoch}
		t.LogGap(gap)
		if _, err := t.Submit(ctx, &wire.Op{Kind: &wire.Op_Gap{Gap: gap}}); err != nil {
			return false, err
		}
		found = true
	}
	return found, nil
}

func (t *task) restage(ctx context.Context, f *wire.File, chunks []record.Located) error {
	slices.SortFunc(chunks, func(a, b record.Located) int { return cmp.Compare(a.Chunk.Index, b.Chunk.Index) })
	b := &record.Bundle{}
	report := &wire.Report{File: f, Extents: b.Add(chunks)}
	if err := t.MayStage(f, b.Size); err != nil {
		return err
	}
	views, err := t.StoreSegment(ctx, b, []*wire.Report{report})
	if err == nil && (views[0].Verdict != wire.View_VERDICT_LIVE || !views[0].Settled) {
		return errOvertaken
	}
	return err
}
