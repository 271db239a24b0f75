package tasks

import (
	"context"
	"fmt"
	"slices"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

// Each cleanup lists the store first and then asks the ledger which of the things
// found are orphans. In that order, the ledger knows of every possible owner.

// pageSize is how many things one request lists or asks about.
const pageSize = 1000

func (t *task) orphans(ctx context.Context, found *wire.Leftovers) (*wire.Leftovers, error) {
	result, err := t.Submit(ctx, &wire.Op{Kind: &wire.Op_Orphans{Orphans: found}})
	return result.GetOrphans(), err
}

func (t *task) removeSegments(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	return t.Retry(ctx, func() error { return t.Staging.Remove(ctx, names) })
}

// removeOrphanSegments removes the segments that were never reported.
func (t *task) removeOrphanSegments(ctx context.Context) error {
	for after := ""; ; {
		names, err := t.Staging.List(ctx, after, pageSize)
		if err != nil || len(names) == 0 {
			return err
		}
		orphans, err := t.orphans(ctx, &wire.Leftovers{Segments: names})
		if err != nil {
			return err
		}
		if err := t.removeSegments(ctx, orphans.GetSegments()); err != nil {
			return err
		}
		after = names[len(names)-1]
	}
}

// abortOrphanUploads aborts the uploads that no generation owns, on one path or with "" on all.
func (t *task) abortOrphanUploads(ctx context.Context, path string) error {
	uploads, err := t.Dest.Uploads(ctx, path)
	if err != nil {
		return err
	}
	for page := range slices.Chunk(uploads, pageSize/4) {
		found := &wire.Leftovers{}
		for _, u := range page {
			found.Uploads = append(found.Uploads, &wire.Leftovers_Upload{Path: u.Path, Id: u.ID})
		}
		orphans, err := t.orphans(ctx, found)
		if err != nil {
			return err
		}
		for _, u := range orphans.GetUploads() {
			if err := t.abortUnlessForeign(ctx, storage.Upload{Path: u.Path, ID: u.Id}); err != nil {
				return fmt.Errorf("%q: %w", u.Path, err)
			}
		}
	}
	return nil
}

// abortUnlessForeign aborts an upload that the ledger does not know, unless it is another program's.
// A worker gives an upload no part before the ledger has recorded it. So one with a part is
// chunkline's only if an earlier ledger knew it, and then it is older than this session.
func (t *task) abortUnlessForeign(ctx context.Context, upload storage.Upload) error {
	foreign, err := t.Dest.InUse(ctx, upload, t.Now().Sub(t.sessionBegan))
	if foreign {
		t.Log.Info("leaving another program's upload alone", "path", upload.Path)
	}
	if foreign || err != nil {
		return err
	}
	return t.Abort(ctx, upload)
}

// revokeDrafts revokes the drafts of leases that have ended, on one path or with "" on
// all. That the ledger answers also proves that this epoch is the current one, and so
// that the lease of any other epoch's draft has ended.
func (t *task) revokeDrafts(ctx context.Context, path string) error {
	var drafts []storage.DraftName
	if err := t.Retry(ctx, func() (err error) {
		drafts, err = t.Dest.Drafts(ctx, path)
		return err
	}); err != nil {
		return err
	}
	for page := range slices.Chunk(drafts, pageSize) {
		found := &wire.Leftovers{}
		for _, d := range page {
			found.Drafts = append(found.Drafts, d.Token)
		}
		ended, err := t.orphans(ctx, found)
		if err != nil {
			return err
		}
		for _, d := range page {
			if d.Epoch == t.Terms().Epoch && !slices.Contains(ended.GetDrafts(), d.Token) {
				continue
			}
			if err := t.Retry(ctx, func() error { return t.Dest.Revoke(ctx, d) }); err != nil {
				return err
			}
		}
	}
	return nil
}
