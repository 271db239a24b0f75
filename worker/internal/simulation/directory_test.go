package simulation

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"syscall"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/storage"
)

var errDiskFull = &storage.Error{Op: "store", Kind: storage.Unavailable, Err: syscall.ENOSPC}

// directory is a process's storage.Target on a file system. It is reached as the store is, so like a
// file system over a network it may act late, or act and report a failure.
type directory struct{ bucket }

// Probe may hang, as on a hard mount whose server is away.
func (d directory) Probe(ctx context.Context, within time.Duration) error {
	if d.stormy && d.chance(0.05) {
		return cmp.Or(d.Sleep(ctx, within), storage.ErrHung)
	}
	return d.bucket.Probe(ctx, within)
}

func (directory) Name() string       { return "the directory" }
func (d directory) TakesParts() bool { return d.soleWriter }

func (d directory) CreateUpload(ctx context.Context, f storage.File) (string, error) {
	if !d.soleWriter || f.PartSize < 5<<20 {
		d.failf("%s creates an upload with parts of %d bytes in a directory", d.name, f.PartSize)
	}
	d.saw("upload in a directory")
	return d.bucket.CreateUpload(ctx, f)
}

// checkHung checks that a worker which says that its directory hangs renews no path's lease.
func (w *world) checkHung(beat *wire.Beat) {
	if !slices.ContainsFunc(beat.Problems, func(s string) bool { return strings.HasSuffix(s, "does not answer") }) {
		return
	}
	w.saw("directory hangs")
	for _, p := range w.paths {
		if beat.Epoch == w.coordinator.epoch && slices.Contains(beat.Tokens, p.token) {
			w.failf("%s renews its lease on %s while its directory hangs", beat.Worker, p.name)
		}
	}
}

func (d directory) Begin(ctx context.Context, lease storage.Lease, w storage.Write) (storage.Draft, error) {
	t := &draft{directory: d, name: storage.DraftName{Key: w.Path, Lease: lease}, want: w}
	return t, d.askStore(ctx, func() error {
		switch {
		case d.path(w.Path).refused:
			return errRefused
		case w.Replace == nil && d.objectAt(cmp.Or(w.KeptAs, w.Path)) != nil:
			return failure(storage.Changed, "file exists")
		case d.unlucky():
			d.saw("disk full")
			return errDiskFull
		}
		d.logf("%s begins draft %v", d.name, t.name)
		d.store.drafts = append(d.store.drafts, t.name)
		return nil
	})
}

func (d directory) Drafts(ctx context.Context, path string) ([]storage.DraftName, error) {
	var found []storage.DraftName
	if err := d.askStore(ctx, func() error {
		found = slices.DeleteFunc(slices.Clone(d.store.drafts), func(n storage.DraftName) bool { return path != "" && n.Key != path })
		return nil
	}); err != nil {
		return nil, err
	}
	return found, nil
}

func (d directory) Revoke(ctx context.Context, name storage.DraftName) error {
	return d.askStore(ctx, func() error {
		if name.Epoch == d.coordinator.epoch && d.coordinator.leased(name.Token) {
			d.failf("P4: %s revokes the draft of lease %d, which has not ended", d.name, name.Token)
		}
		if !d.store.takeDraft(name) {
			return nil
		}
		if d.saw("draft revoked"); name.Epoch != d.coordinator.epoch {
			d.saw("draft of an earlier epoch revoked")
		}
		return nil
	})
}

func (s *store) takeDraft(name storage.DraftName) bool {
	i := slices.Index(s.drafts, name)
	if i >= 0 {
		s.logf("draft %v is gone", name)
		s.drafts = slices.Delete(s.drafts, i, i+1)
	}
	return i >= 0
}

type draft struct {
	directory
	name storage.DraftName
	want storage.Write
	sum  chunk.Sum
}

func (t *draft) Append(_ context.Context, content storage.Content) error {
	sum, err := receive(content, content.Size)
	if err == nil {
		t.sum.Add(sum.CRC, sum.Size)
	}
	return err
}

// Publish leaves the CRC unchecked, so that P1 shows what the session gave it. A
// rename cannot be cancelled.
func (t *draft) Publish(context.Context) error {
	return t.askStore(t.ctx, func() error {
		if !t.store.takeDraft(t.name) {
			t.saw("stale rename refused")
			return failure(storage.Unknown, "no such file")
		}
		if t.want.KeptAs != "" && t.objectAt(t.want.KeptAs) != nil {
			return failure(storage.Changed, "file exists")
		}
		if err := t.mirror.inTheWay(cmp.Or(t.want.KeptAs, t.want.Path)); err != nil {
			return err
		}
		t.saw("published by rename")
		t.write(t.want.File, t.sum)
		return nil
	})
}

func (t *draft) Close() {
	_ = t.askStore(t.ctx, func() error { // a draft that stays is for the fence or the sweep
		t.store.takeDraft(t.name)
		return nil
	})
}
