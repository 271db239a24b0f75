package doctor

import (
	"bytes"
	"context"
	"io"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chunkline/source/chunk"
	"chunkline/source/retry"
	"chunkline/storage"
)

const otherStore = "upgrade the store or use another, and have any proxy before it pass requests unchanged"

// testObject is the object that one write test uses.
type testObject struct {
	check
	dest    storage.Destination
	staging storage.Staging
	file    storage.File
	data    []byte
}

func newTestObject(c check, s3 *storage.S3, at storage.Location, name string) testObject {
	file := storage.File{Generation: chunk.Generation{Path: name, Created: time.Now(), ID: name}}
	return testObject{c, s3.Destination(at), s3.Staging(at), file, []byte("Written by chunkline doctor. Safe to remove.\n")}
}

func (s testObject) content() storage.Content {
	return storage.Content{Reader: bytes.NewReader(s.data), Size: int64(len(s.data)), CRC: chunk.Checksum(s.data)}
}

func (s testObject) put(ctx context.Context) error {
	c := s.content()
	put, err := s.dest.Prepare(ctx, storage.Write{File: s.file, Size: c.Size, CRC: c.CRC, Within: storeTimeout})
	if err != nil {
		return err
	}
	return retryUnanswered(ctx, func() error { return put(ctx, s.content()) })
}

// retryUnanswered repeats a request that got no answer. A store may drop the connection
// on which it has refused a write, and the trial provokes refusals.
func retryUnanswered(ctx context.Context, request func() error) error {
	return retry.Policy{Attempts: 3}.Do(ctx, func() error {
		err := request()
		if storage.KindOf(err) != storage.Unknown {
			return backoff.Permanent(err)
		}
		return err
	})
}

// stat returns the test object, or a finding if it is missing or lacks its generation attribute.
func (s testObject) stat(ctx context.Context) (*storage.Object, Finding) {
	switch object, err := s.dest.Look(ctx, s.file.Path); {
	case err != nil:
		return nil, s.refused(err)
	case object == nil || object.Generation == nil || object.Size != int64(len(s.data)):
		return nil, s.found(Fail, otherStore, "an object that was just written is missing, or lacks its bytes or metadata")
	default:
		return object, Finding{}
	}
}

func signedPut(ctx context.Context, s testObject) Finding {
	if err := s.put(ctx); err != nil {
		return s.refused(err)
	}
	if object, finding := s.stat(ctx); object == nil {
		return finding
	}
	return s.ok("publishes a small file in one request")
}

func multipart(ctx context.Context, s testObject) Finding {
	// An upload that could not be aborted would stay.
	if err := s.dest.Abort(ctx, storage.Upload{Path: s.file.Path, ID: "none"}); storage.Denied(err) {
		return s.refused(err)
	}
	if finding := s.withUpload(ctx, s.completeUpload); finding.Status != OK {
		return finding
	}
	return s.withUpload(ctx, s.abortUpload)
}

func (s testObject) withUpload(ctx context.Context, use func(context.Context, storage.Upload) Finding) Finding {
	id, err := s.dest.CreateUpload(ctx, s.file)
	if err != nil {
		return s.refused(err)
	}
	upload := storage.Upload{Path: s.file.Path, ID: id}
	finding := use(ctx, upload)
	if finding.Status == OK {
		return finding
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := s.dest.Abort(ctx, upload); err != nil {
		finding.Fix += "; then abort the upload that is left on " + s.subject + "/" + s.file.Path
	}
	return finding
}

func (s testObject) abortUpload(ctx context.Context, upload storage.Upload) Finding {
	open, err := s.dest.Uploads(ctx, upload.Path)
	if err != nil {
		return s.refused(err)
	}
	if err := s.dest.Abort(ctx, upload); err != nil {
		return s.refused(err)
	}
	if !slices.Contains(open, upload) {
		return s.found(Warn, "give the bucket a lifecycle rule that aborts incomplete uploads",
			"the store does not list an open upload under its own id, so one that a dying worker leaves open would stay")
	}
	return s.ok("uploads can be listed, completed and aborted")
}

func (s testObject) completeUpload(ctx context.Context, upload storage.Upload) Finding {
	crc := chunk.Checksum(s.data)
	etag, err := s.dest.PutPart(ctx, upload, 1, s.content())
	if err == nil {
		_, err = s.dest.Parts(ctx, upload)
	}
	if err == nil {
		err = s.dest.Complete(ctx, upload, []storage.Part{{Number: 1, ETag: etag, CRC: &crc}}, crc)
	}
	if err != nil {
		return s.refused(err)
	}
	if object, finding := s.stat(ctx); object == nil {
		return finding
	}
	return s.ok("an upload can be completed")
}

func segments(ctx context.Context, s testObject) Finding {
	if err := s.staging.Put(ctx, s.file.Path, s.content()); err != nil {
		return s.refused(err)
	}
	body, err := s.staging.Read(ctx, s.file.Path, 1, 8)
	if err != nil {
		return s.refused(err)
	}
	defer body.Close()
	if got, err := io.ReadAll(io.LimitReader(body, 1<<10)); err != nil || !bytes.Equal(got, s.data[1:9]) {
		return s.found(Fail, otherStore, "a range of a segment was read back wrong")
	}
	if _, err := s.staging.List(ctx, "", 1); err != nil {
		return s.refused(err)
	}
	return s.ok("segments can be written, read, listed and removed")
}
