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

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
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
	} else if p.Container != nil {
		return p.openBlob(ctx, key)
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
	return minio.ToErrorResponse(err).Code == minio.NoSuchKey || bloberror.HasCode(err, bloberror.BlobNotFound) || errors.Is(err, fs.ErrNotExist)
}

// Drafts lists the files that are on their way into the directory.
func (p *Pipeline) Drafts() ([]string, error) {
	return fs.Glob(os.DirFS(p.Directory), ".chunkline/drafts/*")
}

// Keys lists the objects below a prefix, without the one that holds the destination's id.
func (p *Pipeline) Keys(ctx context.Context, prefix string) (keys []string, err error) {
	if p.Container != nil {
		return p.blobs(ctx, prefix)
	}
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
	if p.Container != nil {
		return p.uploadHeaders(ctx, key)
	}
	open, err := minio.Core{Client: p.Store}.ListMultipartUploads(ctx, p.Bucket, key, "", "", "", 1000)
	for _, upload := range open.Uploads {
		if upload.Key == key {
			ids = append(ids, upload.UploadID)
		}
	}
	return ids, err
}

// NoOpenUpload fails if an upload is open on a key. It only counts the remnants that MinIO keeps of uploads that were
// aborted while a part was being written. Those are listed until they expire, but are unknown to every other call, so
// no client can use or remove them.
func (p *Pipeline) NoOpenUpload(ctx context.Context, key string) (remnants int, _ error) {
	listed, err := p.Uploads(ctx, key)
	if p.Container != nil && len(listed) > 0 {
		return 0, fmt.Errorf("the upload %s is open on %q", listed[0], key)
	}
	for _, id := range listed {
		_, err := minio.Core{Client: p.Store}.ListObjectParts(ctx, p.Bucket, key, id, 0, 1)
		if minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
			return 0, errors.Join(err, fmt.Errorf("the upload %s is open on %q", id, key))
		}
	}
	return len(listed), err
}

// noUploads asks key by key, since MinIO lists open uploads in no other way.
func (p *Pipeline) noUploads(ctx context.Context, files []api.Generation) error {
	for _, f := range files {
		if _, err := p.NoOpenUpload(ctx, f.Path); err != nil {
			return err
		}
	}
	return nil
}
