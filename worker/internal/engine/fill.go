package engine

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

// What is in a draft is lost with its lease, so filling one goes further to
// avoid a second start than uploading parts needs to.
const (
	// patientLeases is how long a draft waits for the staging area.
	patientLeases = 4
	// maxDamage bounds the segments of one report, and with that its log entry.
	maxDamage = 4096
)

// fill copies the file into its draft. It gives up with no error if the ledger
// no longer wants the merge, or if segments are damaged. After the first of
// those it only looks for more, so that one refetch mends them all.
func (r run) fill(ctx context.Context, draft storage.Draft, memory *bundle) (bool, error) {
	if memory != nil {
		err := draft.Append(ctx, memory.content())
		return err == nil, err
	}
	lost := map[string]bool{}
	complete, err := r.eachPart(ctx, func(part *wire.PartPlan) error {
		if len(lost) == 0 {
			err := r.appendPart(ctx, draft, part)
			failure, unread := errors.AsType[*readError](err)
			if !unread || !failure.damaged {
				return err
			}
			lost[failure.segment] = true
		}
		return r.findLost(ctx, part.Pieces, lost)
	})
	if len(lost) > 0 {
		r.damaged(&wire.Damage{Segments: slices.Sorted(maps.Keys(lost))})
		return false, nil
	}
	return complete, err
}

// eachPart goes through the plan, asking for its instalments, and reports
// whether it came to the end.
func (r run) eachPart(ctx context.Context, each func(*wire.PartPlan) error) (bool, error) {
	for plan := r.task.Merge; plan != nil; {
		confirm := &wire.Confirm{Token: r.task.Token}
		for _, part := range plan.Parts {
			if err := each(part); err != nil {
				return false, err
			}
			confirm.NextPart = part.Number + 1
		}
		if !plan.More {
			return true, nil
		}
		result, err := r.submit(ctx, &wire.Op{Kind: &wire.Op_Confirm{Confirm: confirm}})
		if err != nil {
			return false, err
		}
		plan = result.Instalment
	}
	return false, nil
}

func (r run) appendPart(ctx context.Context, draft storage.Draft, part *wire.PartPlan) error {
	for limit := r.Scheduler.Now().Add(patientLeases * time.Duration(r.task.Lease)); ; {
		err := r.retry(ctx, func() error {
			return r.fromSegments(ctx, part.Pieces, func(body io.Reader) error {
				return draft.Append(ctx, storage.Content{Reader: body, Size: part.Size, CRC: part.Crc})
			})
		})
		failure, unread := errors.AsType[*readError](err)
		if !unread || failure.damaged || r.Scheduler.Now().After(limit) || r.Scheduler.Sleep(ctx, maxDelay) != nil {
			return err
		}
	}
}

// findLost adds the segments that lack their piece's last byte.
func (r run) findLost(ctx context.Context, pieces []*wire.Piece, lost map[string]bool) error {
	for _, p := range pieces {
		if lost[p.Segment] || len(lost) == maxDamage {
			continue
		}
		switch body, err := r.Staging.Read(ctx, p.Segment, p.Offset+p.Size-1, 1); {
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
