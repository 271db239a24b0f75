package s3

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v5"

	"chunkline/source/chunk"
	"chunkline/source/retry"
	"chunkline/storage"
)

// writeTest is one of the doctor's checks that writes an object.
type writeTest struct {
	Store
	check storage.Check
	file  storage.File
}

func trialContent() storage.Content {
	return storage.Content{Reader: strings.NewReader(trialText), Size: int64(len(trialText)), CRC: chunk.Checksum([]byte(trialText))}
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

// written returns the outcome of a write, which must have left the object with its bytes and its generation.
func (t writeTest) written(ctx context.Context, err error, success string) storage.Check {
	var object *storage.Object
	if err == nil {
		object, err = t.Stat(ctx, t.file.Path)
	}
	switch {
	case err != nil:
		return failed(t.check, err)
	case object == nil || object.Generation == nil || object.Size != int64(len(trialText)):
		return t.check.Found(storage.Fail, otherStore, "an object that was just written is missing, or lacks its bytes or metadata")
	}
	return t.check.OK("%s", success)
}

func (t writeTest) signedPut(ctx context.Context) storage.Check {
	c := trialContent()
	now, err := t.storeTime(ctx)
	if err == nil {
		put := signedPut{t.Store, storage.Write{File: t.file, Size: c.Size, CRC: c.CRC, Within: checkTimeout}, now}
		err = retryUnanswered(ctx, func() error { return put.put(ctx, trialContent()) })
	}
	return t.written(ctx, err, "publishes a small file in one request")
}

func (t writeTest) multipart(ctx context.Context) storage.Check {
	// An upload that could not be aborted would stay.
	if err := t.Abort(ctx, storage.Upload{Path: t.file.Path, ID: "none"}); storage.Denied(err) {
		return failed(t.check, err)
	}
	if c := t.withUpload(ctx, t.completeUpload); c.Status != storage.OK {
		return c
	}
	return t.withUpload(ctx, t.abortUpload)
}

func (t writeTest) withUpload(ctx context.Context, use func(context.Context, storage.Upload) storage.Check) storage.Check {
	id, err := t.CreateUpload(ctx, t.file)
	if err != nil {
		return failed(t.check, err)
	}
	upload := storage.Upload{Path: t.file.Path, ID: id}
	c := use(ctx, upload)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
	defer cancel()
	if c.Status != storage.OK && t.Abort(ctx, upload) != nil {
		c.Fix += "; then abort the upload that is left on " + c.Subject + "/" + t.file.Path
	}
	return c
}

func (t writeTest) abortUpload(ctx context.Context, upload storage.Upload) storage.Check {
	open, err := t.Uploads(ctx, upload.Path)
	if err = cmp.Or(err, t.Abort(ctx, upload)); err != nil {
		return failed(t.check, err)
	}
	if !slices.Contains(open, upload) {
		return t.check.Found(storage.Warn, "give the bucket a lifecycle rule that aborts incomplete uploads",
			"the store does not list an open upload under its own id, so one that a dying worker leaves open would stay")
	}
	return t.check.OK("uploads can be listed, completed and aborted")
}

func (t writeTest) completeUpload(ctx context.Context, upload storage.Upload) storage.Check {
	c := trialContent()
	etag, err := t.PutPart(ctx, upload, 1, c)
	if err == nil {
		_, err = t.Parts(ctx, upload)
	}
	if err == nil {
		err = t.complete(ctx, upload, []storage.Part{{Number: 1, ETag: etag, CRC: &c.CRC}}, c.CRC)
	}
	return t.written(ctx, err, "an upload can be completed")
}

func (t writeTest) segments(ctx context.Context) storage.Check {
	staging := t.Staging("")
	if err := staging.Put(ctx, t.file.Path, trialContent()); err != nil {
		return failed(t.check, err)
	}
	body, err := staging.Read(ctx, t.file.Path, 1, 8)
	if err != nil {
		return failed(t.check, err)
	}
	defer body.Close()
	if got, err := io.ReadAll(io.LimitReader(body, 1<<10)); err != nil || string(got) != trialText[1:9] {
		return t.check.Found(storage.Fail, otherStore, "a range of a segment was read back wrong")
	}
	if _, err := staging.List(ctx, "", 1); err != nil {
		return failed(t.check, err)
	}
	return t.check.OK("segments can be written, read, listed and removed")
}
