package tasks

import (
	"context"
	"errors"
	"fmt"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
	"chunkline/worker/internal/job"
	"chunkline/worker/internal/mirror"
)

// compare brings a mirror into line with the manifest at the task's path.
func (t *task) compare(ctx context.Context) error {
	cfg := t.Mirrors
	cfg.Ends = t.Kafka.Ends
	result, err := mirror.Compare(ctx, t.Env, cfg, t.spec)
	if err == nil {
		t.finish.Outcome = &wire.Finish_Compared{Compared: result}
	}
	return err
}

// removeFile is the merge of a removal. It keeps the mirror's file, and then removes it in the order of any write.
func (t *task) removeFile(ctx context.Context) (err error) {
	for range job.Attempts {
		if err = t.tryRemoval(ctx); storage.KindOf(err) != storage.Changed && !errors.Is(err, storage.ErrExpired) {
			break
		}
	}
	return err
}

func (t *task) tryRemoval(ctx context.Context) error {
	f, written := t.spec.File, &wire.Written{}
	found, err := t.stat(ctx)
	if err != nil {
		return err
	} else if describe(found).Supersedes(f) {
		t.setFound(found)
		return nil
	}
	var removal storage.Removal
	if found != nil && found.Generation != nil && !found.Kept && found.Lineage == f.Lineage {
		if err := t.Retry(ctx, func() (err error) {
			written.Kept, err = t.Dest.Keep(ctx, t.lease(), t.spec.Path, found, storage.ForAWhile)
			return err
		}); err != nil {
			return fmt.Errorf("the file cannot be kept, so it is not removed: %w", err)
		}
		if removal, err = t.Dest.PrepareRemoval(ctx, t.lease(), t.spec.Path, found, t.validity()); err != nil {
			return err
		}
		defer removal.Close()
		written.KeptSize = found.Size
	}
	if confirmed, err := t.confirm(ctx, ""); !confirmed {
		return err
	}
	if removal != nil {
		if err := removal.Commit(ctx); err != nil && storage.KindOf(err) == storage.Unknown {
			return fmt.Errorf("%w: %w", errUnknownOutcome, err)
		} else if err != nil {
			return err
		}
	}
	t.finish.Outcome = &wire.Finish_Written{Written: written}
	return nil
}
