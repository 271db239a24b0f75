package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"chunkline/storage"
)

// target publishes in a bucket. Its draft is a signed, conditional PUT, which
// expires by itself and so needs no revoking. Where the store would not refuse a stale
// or damaged one, it has no drafts, and even a small file needs an upload.
type target struct{ Store }

func (s Store) Target(bool) storage.Target { return target{s} }

func (target) Name() string     { return "the store" }
func (target) TakesParts() bool { return true }
func (target) DropsParts() bool { return false }
func (target) Room(int64) error { return nil }

func (target) Drafts(context.Context, string) ([]storage.DraftName, error) { return nil, nil }
func (target) Revoke(context.Context, storage.DraftName) error             { return nil }

func (t target) Probe(ctx context.Context, _ time.Duration) error { return t.Store.Probe(ctx) }

func (t target) ReadRange(ctx context.Context, path string, offset, size int64) (io.ReadCloser, error) {
	return t.readRange(ctx, "read the object", path, offset, size)
}

// Begin dates a conditional PUT by the store's own clock, so that it expires
// in time however wrong this machine's clock is.
func (t target) Begin(ctx context.Context, _ storage.Lease, w storage.Write) (storage.Draft, error) {
	if err := w.CheckNames(opPut); err != nil {
		return nil, err
	}
	if !t.known.get().fencesPut(w.Size) || t.known.putsPaused() {
		return nil, &storage.Error{Op: opPut, Kind: storage.Unavailable, Err: storage.ErrNeedsUpload}
	}
	now, err := t.storeTime(ctx)
	if err != nil {
		return nil, err
	}
	return &draft{signedPut: signedPut{t.Store, w, now}}, nil
}

type draft struct {
	signedPut
	body io.Reader
}

func (d *draft) Append(_ context.Context, content storage.Content) error {
	if d.body != nil {
		return &storage.Error{Op: opPut, Kind: storage.Refused, Err: errors.New("a PUT takes its content in one piece")}
	}
	d.body = content.Reader
	return nil
}

func (d *draft) Publish(ctx context.Context) error {
	err := d.put(ctx, d.body)
	if !storage.Denied(err) {
		return err
	}
	// A policy can deny presigned requests and allow all others.
	d.known.putDenied(d.Prefix + d.want.Name())
	return fmt.Errorf("%w: %w", storage.ErrNeedsUpload, err)
}

func (d *draft) Close() {}
