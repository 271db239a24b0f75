package s3

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// Walk implements storage.Tree. It passes over the keys that some tools make to stand for folders.
func (s Store) Walk(ctx context.Context, folder string, visit func(storage.Entry) error) error {
	if folder != "" {
		folder += "/"
	}
	for object := range s.core.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: s.Prefix + folder, Recursive: true}) {
		if object.Err != nil {
			return needs("s3:ListBucket", classify(storage.OpWalk, object.Err))
		}
		path := strings.TrimPrefix(object.Key, s.Prefix)
		if path == "" || strings.HasSuffix(path, "/") || strings.HasPrefix(path, chunk.Reserved+"/") {
			continue
		}
		if err := visit(storage.Entry{Path: path, Size: object.Size, Changed: object.LastModified}); err != nil {
			return err
		}
	}
	return classify(storage.OpWalk, ctx.Err())
}

func (t target) Clock(ctx context.Context) (time.Time, error) { return t.storeTime(ctx) }

// PrepareRemoval dates a presigned DELETE, as Begin does a PUT.
func (t target) PrepareRemoval(ctx context.Context, _ storage.Lease, path string, found *storage.Object, within time.Duration) (storage.Removal, error) {
	now, err := t.storeTime(ctx)
	if err != nil {
		return nil, err
	}
	return removal{t.Store, found, presigned{storage.OpRemove, http.MethodDelete, path, url.Values{}, http.Header{}, now, within}}, nil
}

type removal struct {
	Store
	found   *storage.Object
	request presigned
}

// Commit checks the object just before it deletes it, since few stores take a condition on a DELETE.
func (r removal) Commit(ctx context.Context) error {
	switch now, err := r.Stat(ctx, r.request.path); {
	case err != nil:
		return beforeWrite(err)
	case now == nil:
		return nil
	case !r.found.Same(now):
		return storage.ErrNotFound
	}
	err := r.sendPresigned(ctx, r.request, payload{open: func() io.Reader { return http.NoBody }})
	if storage.Denied(err) { // a policy can deny presigned requests and allow all others
		err = classify(storage.OpRemove, r.core.RemoveObject(ctx, r.Bucket, r.Prefix+r.request.path, minio.RemoveObjectOptions{}))
	}
	if storage.KindOf(err) == storage.Missing {
		return nil
	}
	return needs("s3:DeleteObject", err)
}

func (removal) Close() {}
