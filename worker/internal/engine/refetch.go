package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"chunkline/coordinator/api/wire"
)

// errOvertaken means that the generation no longer needs what is being refetched.
var errOvertaken = errors.New("the generation has moved on")

// refetch reads lost chunks from Kafka and stages them in segments. From there
// the generation takes the same way as any other.
func (r run) refetch(ctx context.Context) error {
	f := r.task.File
	generation, wanted := f.Key.Generation(), wire.Ranges(slices.Clone(r.task.Refetch.Wanted))
	var found []sourced
	var cost int64
	var failure error
	flush := func() {
		if len(found) > 0 {
			failure = r.restage(ctx, f, found)
		}
		found, cost = nil, 0
	}
	for _, origin := range r.task.Refetch.Origins {
		if len(wanted) == 0 {
			break
		}
		err := r.Kafka.Reread(ctx, origin, func(record Record) bool {
			c := record.Chunk
			if c == nil || c.Cancel != "" || c.Path != generation.Path || c.Compare(generation) != 0 || !wanted.Has(c.Index) {
				return true
			}
			learned, err := f.Learn(wire.NewFile(c))
			if err != nil {
				return true // not one of the records that were recorded
			}
			f, wanted = learned, wanted.Without(c.Index, c.Index+1)
			found = append(found, sourced{Partition{origin.Topic, origin.Partition}, record})
			if cost += record.cost(); cost >= r.Reserve/maxRefetches || len(found) == maxChunks {
				flush()
			}
			return failure == nil && len(wanted) > 0
		})
		if failure = cmp.Or(failure, err); failure != nil {
			break
		}
	}
	if failure == nil {
		flush()
	}
	done := &wire.Done{Gone: wanted}
	if failure == nil && len(wanted) > 0 {
		done.Truncated, failure = r.findTruncations(ctx)
	}
	switch {
	case failure == nil:
		r.finish.Outcome = &wire.Finish_Done{Done: done}
	case !errors.Is(failure, errOvertaken):
		return errors.New(failure.Error()) // whatever its kind, it is no refusal of the path
	}
	return nil
}

// findTruncations asks whether chunks are gone because their logs were cut, and
// reports each such gap. The group may never have noticed it.
func (r run) findTruncations(ctx context.Context) (found bool, err error) {
	for _, o := range r.task.Refetch.Origins {
		if o.LeaderEpoch == nil {
			continue
		}
		partition := Partition{o.Topic, o.Partition}
		end, err := r.Kafka.EndOfEpoch(ctx, partition, *o.LeaderEpoch)
		if err != nil {
			return false, err
		}
		if end > o.Last {
			continue
		}
		gap := Truncation{partition, end, o.Last + 1, *o.LeaderEpoch}.gap(Assignment{Partition: partition})
		r.logGap(gap)
		if _, err := r.submit(ctx, &wire.Op{Kind: &wire.Op_Gap{Gap: gap}}); err != nil {
			return false, err
		}
		found = true
	}
	return found, nil
}

func (r run) restage(ctx context.Context, f *wire.File, chunks []sourced) error {
	slices.SortFunc(chunks, func(a, b sourced) int { return cmp.Compare(a.Chunk.Index, b.Chunk.Index) })
	b := &bundle{}
	views, err := r.storeSegment(ctx, b, []*wire.Report{{File: f, Extents: b.add(chunks)}})
	if err == nil && (views[0].Verdict != wire.View_VERDICT_LIVE || !views[0].Settled) {
		return errOvertaken
	}
	return err
}
