package s3

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

const opSegment = "write segment"

type staging struct{ Store }

func (s Store) Staging(folder string) storage.Staging { return staging{s.folder(folder)} }

func (staging) Admit(storage.File, int64) error { return nil }
func (staging) Allocated(string) (int64, bool)  { return 0, false }

func (s staging) Put(ctx context.Context, name string, content storage.Content) error {
	return s.known.get().segment.write(opSegment, content, func(p payload) error { return s.put(ctx, name, p) })
}

func (s staging) put(ctx context.Context, name string, p payload) error {
	body := remote.NewBody(p.open())
	defer body.Detach()
	_, err := s.core.PutObject(ctx, s.Bucket, s.Prefix+name, body, p.size, p.md5, "", minio.PutObjectOptions{
		DisableContentSha256: true, UserMetadata: asMetadata(s.options.encrypt(p.header())),
	})
	return classify(opSegment, err)
}

func (s staging) Read(ctx context.Context, name string, offset, size int64) (io.ReadCloser, error) {
	return s.readRange(ctx, "read segment", name, offset, size)
}

func (s staging) Remove(ctx context.Context, names []string) error {
	objects := make(chan minio.ObjectInfo, len(names))
	for _, name := range names {
		objects <- minio.ObjectInfo{Key: s.Prefix + name}
	}
	close(objects)
	var failure error
	for result := range s.core.RemoveObjects(ctx, s.Bucket, objects, minio.RemoveObjectsOptions{}) {
		if err := classify("remove segments", result.Err); storage.KindOf(err) != storage.Missing && failure == nil {
			failure = err
		}
	}
	return cmp.Or(failure, classify("remove segments", ctx.Err()))
}

func (s staging) List(ctx context.Context, after string, limit int) ([]string, error) {
	if after != "" {
		after = s.Prefix + after
	}
	names, err := s.list(ctx, s.Prefix, after, limit)
	for i, key := range names {
		names[i] = strings.TrimPrefix(key, s.Prefix)
	}
	return names, classify("list segments", err)
}
