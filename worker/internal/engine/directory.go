package engine

import (
	"context"
	"fmt"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

// mergeDraft writes a file to a directory, from memory or from segments. The
// draft exists before the lease is confirmed, so any later holder finds it.
func (r run) mergeDraft(ctx context.Context, memory *bundle) error {
	if object, err := r.look(ctx); err != nil || r.needless(object) {
		return err
	}
	f := r.task.File
	if upload := r.task.Merge.Upload; upload != "" { // it is in the bucket that was the destination before
		r.damaged(&wire.Damage{Upload: upload})
		return nil
	}
	lease := storage.Lease{Epoch: r.Terms.Epoch, Token: r.task.Token}
	draft, err := r.Directory.Begin(ctx, lease, storage.Write{File: storedFile(f), Size: f.GetSize(), CRC: f.End.Crc})
	if err != nil {
		return err
	}
	defer draft.Close()
	if confirmed, err := r.confirm(ctx, ""); !confirmed {
		return err
	}
	if filled, err := r.fill(ctx, draft, memory); !filled {
		return err
	}
	switch err = draft.Publish(ctx); {
	case err == nil:
		r.written("")
	case storage.KindOf(err) == storage.Unknown:
		return fmt.Errorf("%w: %w", errInDoubt, err)
	}
	return err
}

// revoke removes the drafts of leases that have ended, on one path or with ""
// on any. The ledger is asked after the listing. Its answer also proves that
// this epoch is the current one, and so that any other draft's is over.
func (r run) revoke(ctx context.Context, path string) error {
	var drafts []storage.DraftName
	if err := r.retry(ctx, func() (err error) {
		drafts, err = r.Directory.Drafts(ctx, path)
		return err
	}); err != nil {
		return err
	}
	for page := range slices.Chunk(drafts, pageSize) {
		found := &wire.Leftovers{}
		for _, d := range page {
			found.Drafts = append(found.Drafts, d.Token)
		}
		ended, err := r.orphans(ctx, found)
		if err != nil {
			return err
		}
		for _, d := range page {
			if d.Epoch == r.Terms.Epoch && !slices.Contains(ended.GetDrafts(), d.Token) {
				continue
			}
			if err := r.retry(ctx, func() error { return r.Directory.Revoke(ctx, d) }); err != nil {
				return err
			}
		}
	}
	return nil
}
