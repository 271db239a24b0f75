package storage

import (
	"context"
	"io"
	"time"
)

// s3Target publishes in a bucket. Its draft is a signed, conditional PUT, which
// expires by itself and so needs no revoking.
type s3Target struct{ s3Destination }

func (s3Target) Name() string     { return "the store" }
func (s3Target) TakesParts() bool { return true }

func (s3Target) Drafts(context.Context, string) ([]DraftName, error) { return nil, nil }
func (s3Target) Revoke(context.Context, DraftName) error             { return nil }

func (t s3Target) Probe(ctx context.Context, _ time.Duration) error { return t.s3Folder.Probe(ctx) }

func (t s3Target) Stat(ctx context.Context, path string) (*Object, error) { return t.Look(ctx, path) }

func (t s3Target) ReadRange(ctx context.Context, path string, offset, size int64) (io.ReadCloser, error) {
	return t.readRange(ctx, "read the object", path, offset, size)
}

func (t s3Target) Begin(ctx context.Context, _ Lease, w Write) (Draft, error) {
	put, err := t.Prepare(ctx, w)
	return &s3Draft{put: put}, err
}

type s3Draft struct {
	put  Put
	body io.Reader
}

func (d *s3Draft) Append(_ context.Context, content Content) error {
	d.body = content.Reader
	return nil
}

func (d *s3Draft) Publish(ctx context.Context) error { return d.put(ctx, d.body) }
func (d *s3Draft) Close()                            {}
