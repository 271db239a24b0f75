package tasks

import (
	"context"
	"maps"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/job"
)

// eachPiece goes through the pieces of segments that the merge needs, and reports whether it came to the end.
func (t *task) eachPiece(ctx context.Context, each func(*wire.Piece)) (bool, error) {
	return t.eachPart(ctx, func(part *wire.PartPlan) error {
		for _, piece := range part.Pieces {
			each(piece)
		}
		return nil
	})
}

// waitsInKafka reports whether chunks in the plan's first page were left in Kafka.
func (t *task) waitsInKafka() bool {
	return t.inMemory == nil && slices.ContainsFunc(t.spec.Merge.Parts, func(part *wire.PartPlan) bool {
		return slices.ContainsFunc(part.Pieces, func(piece *wire.Piece) bool {
			_, left := job.Placeholder(piece.Segment)
			return left
		})
	})
}

// recall has the chunks that were left in Kafka read again. Until there is room to
// finish the file it fails, and reads nothing.
func (t *task) recall(ctx context.Context) error {
	if object, err := t.stat(ctx); err != nil || t.upToDate(object) {
		return err
	}
	left := map[string]bool{}
	var missing, staged int64
	if whole, err := t.eachPiece(ctx, func(piece *wire.Piece) {
		if size, ok := job.Placeholder(piece.Segment); !ok {
			staged += t.dataIn(piece)
		} else if !left[piece.Segment] {
			left[piece.Segment], missing = true, missing+size
		}
	}); !whole {
		return err
	}
	f, need := t.spec.File, missing
	if t.StagesInDest {
		if t.Dest.TakesParts() { // a segment is removed once its part is written
			need += min(f.GetSize(), f.Stripe*f.ChunkSize)
		} else {
			need += missing + staged
		}
	}
	if err := t.MayStage(f, need); err != nil {
		return err
	}
	t.Log.Info("reading a file that has waited in Kafka", "path", t.spec.Path)
	names := slices.Sorted(maps.Keys(left))
	t.finish.Outcome = &wire.Finish_Damage{Damage: &wire.Damage{Segments: names[:min(len(names), maxDamage)]}}
	return nil
}

// dataIn estimates the bytes of a piece that are not long runs of zeros.
func (t *task) dataIn(piece *wire.Piece) int64 {
	if size, known := t.Staging.Allocated(piece.Segment); known {
		return min(size, piece.Size)
	}
	return piece.Size
}
