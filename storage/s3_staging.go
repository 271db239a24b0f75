package storage

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/minio/minio-go/v7"
)

const opSegment = "write segment"

type s3Staging struct{ s3Folder }

func (s s3Staging) Put(ctx context.Context, name string, content Content) error {
	return s.capabilitiesOf(s.Bucket).segment.write(opSegment, content, func(p payload) error { return s.put(ctx, name, p) })
}

func (s s3Staging) put(ctx context.Context, name string, p payload) error {
	body := &detachableReader{reader: p.open()}
	defer body.detach()
	_, err := s.core.PutObject(ctx, s.Bucket, s.Prefix+name, body, p.size, p.md5, "", minio.PutObjectOptions{
		DisableContentSha256: true, UserMetadata: asMetadata(s.options.encrypt(p.header())),
	})
	return classify(opSegment, err)
}

func (s s3Staging) Read(ctx context.Context, name string, offset, size int64) (io.ReadCloser, error) {
	return s.readRange(ctx, "read segment", name, offset, size)
}

func (s s3Staging) Remove(ctx context.Context, names []string) error {
	objects := make(chan minio.ObjectInfo, len(names))
	for _, name := range names {
		objects <- minio.ObjectInfo{Key: s.Prefix + name}
	}
	close(objects)
	var failure error
	for result := range s.core.RemoveObjects(ctx, s.Bucket, objects, minio.RemoveObjectsOptions{}) {
		if err := classify("remove segments", result.Err); KindOf(err) != Missing && failure == nil {
			failure = err
		}
	}
	return cmp.Or(failure, classify("remove segments", ctx.Err()))
}

func (s s3Staging) List(ctx context.Context, after string, limit int) ([]string, error) {
	if after != "" {
		after = s.Prefix + after
	}
	names, err := s.list(ctx, s.Prefix, after, limit)
	for i, key := range names {
		names[i] = strings.TrimPrefix(key, s.Prefix)
	}
	return names, classify("list segments", err)
}
