package s3

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

const (
	opCopy           = "copy the object"
	headerCopySource = "X-Amz-Copy-Source"
	headerCopyIf     = headerCopySource + "-If-Match"

	maxParts       = 10_000
	parallelCopies = 4
	// copyAbandoned is the time without a new part after which no worker is still at a copy.
	copyAbandoned = 2 * remote.CopyStallTimeout
)

// copyLimits are the sizes that decide how an object is copied.
type copyLimits struct {
	inMemory int64 // the most that a worker reads and writes itself
	whole    int64 // the most that CopyObject takes
	part     int64
}

var awsCopyLimits = copyLimits{inMemory: 5 << 20, whole: 5e9, part: 256 << 20}

// copying is the copy of the source at one name to another.
type copying struct {
	Store
	from, to string
	source   *storage.Object
	header   http.Header
}

// run uses CopyObject only if the trial has shown that the store checks the source's ETag.
// The other ways check the source themselves, after it has been read and before the copy appears.
func (c copying) run(ctx context.Context) error {
	switch size := c.source.Size; {
	case c.known.get().copying == honoured && size <= c.copies.whole:
		return c.known.get().put.withCRCFallback(func(withCRC bool) error { return c.whole(ctx, withCRC) })
	case size <= c.copies.inMemory:
		return c.throughMemory(ctx)
	}
	return c.inParts(ctx)
}

func (c copying) whole(ctx context.Context, withCRC bool) error {
	h := asMetadata(c.header)
	h[headerCopyIf], h["X-Amz-Metadata-Directive"] = `"`+c.source.ETag+`"`, "REPLACE"
	h["X-Amz-Tagging-Directive"] = "REPLACE" // to copy tags would need two more permissions
	if withCRC {
		h[headerAlgorithm] = "CRC64NVME"
	}
	_, err := c.core.CopyObject(ctx, c.Bucket, c.Prefix+c.from, c.Bucket, c.Prefix+c.to, h, minio.CopySrcOptions{}, minio.PutObjectOptions{})
	return classify(opCopy, err)
}

func (c copying) throughMemory(ctx context.Context) error {
	object, body, err := c.Open(ctx, c.from)
	if err != nil {
		return err
	}
	defer body.Close()
	if !c.source.Same(object) {
		return storage.ErrReplaced
	}
	data := make([]byte, c.source.Size)
	if _, err := io.ReadFull(body, data); err != nil {
		return classify(opCopy, err)
	}
	content := storage.Content{Reader: bytes.NewReader(data), Size: c.source.Size, CRC: *cmp.Or(c.source.CRC, new(chunk.Checksum(data)))}
	return c.known.get().put.write(opCopy, content, func(p payload) error {
		h := asMetadata(c.header)
		if p.crc != "" {
			h[headerCRC] = p.crc
		}
		_, err := c.core.PutObject(ctx, c.Bucket, c.Prefix+c.to, p.open(), p.size, p.md5, "", minio.PutObjectOptions{DisableContentSha256: true, UserMetadata: h})
		return classify(opCopy, err)
	})
}

// inParts opens its upload without a checksum, since MinIO copies no part into one that has.
func (c copying) inParts(ctx context.Context) (err error) {
	// An earlier attempt may have died. Some stores list an upload only by its key, so that the sweep would miss it.
	if err := c.abortAll(ctx, c.to, time.Time{}); err != nil && !storage.Denied(err) {
		return err
	}
	upload := storage.Upload{Path: c.to}
	if upload.ID, err = c.core.NewMultipartUpload(ctx, c.Bucket, c.Prefix+c.to, minio.PutObjectOptions{UserMetadata: asMetadata(c.header)}); err != nil {
		return classify(opCopy, err)
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
			defer cancel()
			_ = c.Abort(ctx, upload) // else the next attempt does, or the sweep
		}
	}()
	parts, err := c.copyParts(ctx, upload)
	if err != nil {
		return err
	}
	if now, err := c.Stat(ctx, c.from); err != nil {
		return err
	} else if !c.source.Same(now) {
		return storage.ErrReplaced
	}
	if err := c.checkParts(ctx, upload, parts); err != nil {
		return err
	}
	_, list := completion(parts, 0, false)
	_, err = c.core.CompleteMultipartUpload(ctx, c.Bucket, c.Prefix+c.to, upload.ID, list, minio.PutObjectOptions{})
	return classifyUpload(opCopy, err)
}

func (c copying) copyParts(ctx context.Context, upload storage.Upload) ([]storage.Part, error) {
	size := max(c.copies.part, c.source.Size/maxParts+1)
	parts := make([]storage.Part, (c.source.Size+size-1)/size)
	condition := map[string]string{}
	if c.known.get().copying == honoured {
		condition[headerCopyIf] = `"` + c.source.ETag + `"`
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCopies)
	for i := range parts {
		group.Go(func() error {
			offset := int64(i) * size
			// One passing failure must not waste all the other parts.
			return retryStep(ctx, func() error {
				part, err := c.core.CopyObjectPart(ctx, c.Bucket, c.Prefix+c.from, c.Bucket, c.Prefix+c.to, upload.ID, i+1, offset, min(size, c.source.Size-offset), condition)
				parts[i] = storage.Part{Number: int32(i + 1), ETag: strings.Trim(part.ETag, `"`)}
				return unlessPassing(classify(opCopy, err))
			})
		})
	}
	return parts, group.Wait()
}

// unlessPassing ends the retries after a failure that would only come again.
func unlessPassing(err error) error {
	if kind := storage.KindOf(err); kind == storage.Unknown || kind == storage.Unavailable {
		return err
	}
	return backoff.Permanent(err)
}

// stillCopying reports whether an upload to a kept name was begun, or got a part, a short while ago.
func (s Store) stillCopying(ctx context.Context, upload storage.Upload) (bool, error) {
	listed, _, err := s.listUploads(ctx, upload.Path)
	if err != nil {
		return false, err
	}
	active := listed[upload]
	for marker, more := 0, true; more; {
		page, err := s.core.ListObjectParts(ctx, s.Bucket, s.Prefix+upload.Path, upload.ID, marker, pageSize)
		if err = classifyUpload("list parts", err); storage.KindOf(err) == storage.NoUpload {
			return false, nil
		} else if err != nil {
			return false, err
		}
		for _, part := range page.ObjectParts {
			if part.LastModified.After(active) {
				active = part.LastModified
			}
		}
		marker, more = page.NextPartNumberMarker, page.IsTruncated && page.NextPartNumberMarker > marker
	}
	now, known := s.transport.clock.At(time.Now())
	return known && now.Sub(active) < copyAbandoned, nil
}

// tryCopy finds out whether a copy can be made to depend on its source's ETag.
func (t *trial) tryCopy(ctx context.Context) (err error) {
	var source *storage.Object
	if err := retryStep(ctx, func() (err error) {
		if source, err = t.Stat(ctx, t.file.Path); source == nil {
			return cmp.Or(err, errMangled)
		}
		return nil
	}); err != nil {
		return err
	}
	c := copying{t.Store, t.file.Path, t.file.Path + "copy", source, t.options.publish(objectHeaders(t.file))}
	stale := c
	stale.source = &storage.Object{ETag: "0123456789abcdef0123456789abcdef"}
	withCRC := !t.found.put.omitCRC
	t.found.copying, err = tryCondition(ctx, func() error { return c.whole(ctx, withCRC) }, func() error { return stale.whole(ctx, withCRC) })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if failure := retryStep(ctx, func() error { return t.erase(ctx, c.to, t.versions) }); failure != nil && err == nil {
		return fmt.Errorf("the trial's copy is left for the sweep: %w", failure)
	}
	return ofKeep(err)
}
