package tasks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/storage"
)

// Before a merge replaces a file that may be the last copy of something, it gives that file a kept name. The ledger
// hears of it with the request to confirm the lease, so the kept file has its event whatever becomes of the write.

// way is what a merge has done about the file that it replaces.
type way struct {
	found *storage.Object
	kept  *wire.Kept // nil if nothing would be lost
	// absorbs means that the file was to stay for good, and that the new one contains it.
	absorbs bool
}

// makeWay keeps what was found at the path, which may be nil, if replacing it would lose something.
// If it fails, the file must not be replaced.
func (t *task) makeWay(ctx context.Context, found *storage.Object) error {
	switch {
	case found == nil:
		t.way = nil
		return nil
	case t.keptAs != "":
		return &storage.Error{Op: fmt.Sprintf("keep it as %q", t.keptAs), Kind: storage.Refused, Err: fs.ErrExist}
	case t.way != nil && t.way.found.Same(found):
		return nil
	}
	old, w := *found, &way{found: found}
	// What has this very generation's name, and yet is to be replaced, is damaged or was edited.
	old.Altered = old.Altered || old.Generation != nil && old.Generation.Compare(t.spec.File.Key.Generation()) == 0
	switch place := t.placeFor(&old); {
	case place == wire.NotKept:
	case t.contains(ctx, &old):
		w.absorbs = place == wire.Beside && old.Size > 0
	default:
		w.kept = &wire.Kept{Object: describe(&old), Place: place}
		if err := t.Retry(ctx, func() (err error) {
			w.kept.Name, err = t.Dest.Keep(ctx, t.lease(), t.spec.Path, &old, storage.Place(place))
			return err
		}); place == wire.AsBase && storage.KindOf(err) == storage.Refused { // that costs only a resend
			t.Log.Warn("the base of a delta cannot be kept, and is replaced", "path", t.spec.Path, "error", err)
			w.kept = nil
			break
		} else if err != nil {
			return fmt.Errorf("the file at the path cannot be kept, so it is not replaced: %w", err)
		}
		t.Log.Info("kept the file that a newer one replaces", "path", t.spec.Path, "as", w.kept.Name)
	}
	t.way = w
	return nil
}

func (t *task) placeFor(old *storage.Object) wire.Place {
	switch {
	case old.Kept: // a sender has a file of the name under which another is kept
		return wire.Beside
	case old.Generation == nil:
		return wire.ForAWhile
	}
	place := t.spec.Keeping.PlaceFor(&wire.File{Lineage: old.Lineage, Size: &old.Size}, t.spec.File)
	switch {
	case place == wire.Beside || t.spec.Merge.Precious:
		return wire.Beside
	case old.Altered:
		return wire.ForAWhile
	}
	return place
}

// divert aims the merge at the generation's kept name. If the newer file at the path contains the generation,
// there is nothing to write, and it reports that the merge is done.
func (t *task) divert(ctx context.Context) (done bool) {
	f, current := t.spec.File, t.spec.Merge.Current
	if current != nil && t.isWithin(ctx, current) {
		t.keptAs = t.spec.Path
		t.setWritten("")
		return true
	}
	own := &storage.Object{Generation: new(f.Key.Generation()), Size: f.GetSize(), CRC: &f.End.Crc}
	t.keptAs = storage.KeptName(t.spec.Path, own, storage.Place(t.spec.Merge.Diverted))
	t.Log.Info("a generation has come too late for its path, and is kept", "path", t.spec.Path, "as", t.keptAs)
	return false
}

// abortEarlierTries aborts the uploads at a diverted generation's kept name. No sweep would, since the ledger has no such path.
func (t *task) abortEarlierTries(ctx context.Context) error {
	if t.keptAs == "" {
		return nil
	}
	uploads, err := t.Dest.Uploads(ctx, t.keptAs)
	if storage.Denied(err) {
		return nil
	}
	for _, upload := range uploads {
		err = errors.Join(err, t.Abort(ctx, upload))
	}
	return err
}

// prune discards the path's versions that a merge has made too many. If that fails, it is left to a sweep.
func (t *task) prune(ctx context.Context) {
	place := t.spec.Merge.Diverted
	if t.way != nil && t.way.kept != nil {
		place = t.way.kept.Place
	}
	if t.finish.GetWritten() == nil || place == wire.NotKept || place == wire.Beside {
		return
	}
	_, discarded, err := storage.Prune(ctx, t.Dest, t.spec.Path, t.policy(), t.Now())
	if err != nil {
		t.Log.Warn("old versions could not be discarded", "path", t.spec.Path, "error", err)
	}
	t.finish.Discarded = &wire.Amount{Files: discarded.Files, Bytes: discarded.Bytes}
}

// pruneAll discards the versions whose time is up, if the ledger has asked for that, and counts the others.
func (t *task) pruneAll(ctx context.Context) error {
	if t.spec.Keeping == nil {
		return nil
	}
	stays, discarded, err := storage.Prune(ctx, t.Dest, "", t.policy(), t.Now())
	if discarded.Files > 0 {
		t.Log.Info("discarded kept versions whose time is up", "files", discarded.Files, "bytes", discarded.Bytes)
	}
	if err == nil {
		t.finish.Versions = &wire.Amount{Files: stays.Files, Bytes: stays.Bytes}
	}
	return err
}

func (t *task) policy() storage.Policy {
	return storage.Policy{Versions: int(t.spec.Keeping.Versions), For: time.Duration(t.spec.Keeping.Duration)}
}

func (t *task) lease() storage.Lease {
	return storage.Lease{Epoch: t.Terms().Epoch, Token: t.spec.Token}
}
