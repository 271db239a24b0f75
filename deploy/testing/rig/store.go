package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"chunkline/coordinator/api"
)

// StagingPrefix begins the key of every staged object in the pipeline's bucket. Any other key is
// a delivered file's path.
const StagingPrefix = ".chunkline/"

// delivered names a pipeline's directory within its Dir.
const delivered = "delivered"

// Open reads an object with one request, so all that it gives is of one version.
func (p *Pipeline) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if p.config.Directory {
		return os.Open(filepath.Join(p.Directory, key))
	}
	body, _, _, err := minio.Core{Client: p.Store}.GetObject(ctx, p.Bucket, key, minio.GetObjectOptions{})
	return body, err
}

// Read returns an object's bytes.
func (p *Pipeline) Read(ctx context.Context, key string) ([]byte, error) {
	body, err := p.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// Absent reports whether an error of Open or Read says that there is no such object.
func Absent(err error) bool {
	return minio.ToErrorResponse(err).Code == minio.NoSuchKey || errors.Is(err, fs.ErrNotExist)
}

// Drafts lists the files that are on their way into the directory.
func (p *Pipeline) Drafts() ([]string, error) {
	return fs.Glob(os.DirFS(p.Directory), ".chunkline/drafts/*")
}

// Keys lists the objects below a prefix, without the one that holds the destination's id.
func (p *Pipeline) Keys(ctx context.Context, prefix string) (keys []string, err error) {
	for object := range p.Store.ListObjectsIter(ctx, p.Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		if !strings.HasSuffix(object.Key, "/") && !strings.HasSuffix(object.Key, StagingPrefix+"id") {
			keys = append(keys, object.Key)
		}
	}
	return keys, ctx.Err()
}

// Staged lists the keys of the segments.
func (p *Pipeline) Staged(ctx context.Context) ([]string, error) {
	keys, err := p.Keys(ctx, StagingPrefix)
	return slices.DeleteFunc(keys, func(key string) bool {
		first, _, _ := strings.Cut(strings.TrimPrefix(key, StagingPrefix), "/")
		return slices.Contains([]string{"id", "receiver", "versions"}, first)
	}), err
}

// Uploads lists the ids of the multipart uploads that are open on a key.
func (p *Pipeline) Uploads(ctx context.Context, key string) (ids []string, err error) {
	open, err := minio.Core{Client: p.Store}.ListMultipartUploads(ctx, p.Bucket, key, "", "", "", 1000)
	for _, upload := range open.Uploads {
		if upload.Key == key {
			ids = append(ids, upload.UploadID)
		}
	}
	return ids, err
}

// noUploads asks key by key, since MinIO lists open uploads in no other way.
func (p *Pipeline) noUploads(ctx context.Context, files []api.Generation) error {
	for _, f := range files {
		switch ids, err := p.Uploads(ctx, f.Path); {
		case err != nil:
			return err
		case len(ids) > 0:
			return fmt.Errorf("%d uploads are open on %q", len(ids), f.Path)
		}
	}
	return nil
}
