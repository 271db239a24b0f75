package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"chunkline/source/chunk"
	"chunkline/storage"
)

var (
	errMangled  = errors.New("an object that was just written is missing, or lacks its bytes or metadata")
	errUnlisted = errors.New("the store does not list an open upload under its own id, so one that a dying worker leaves open would stay")
)

// checkWrite runs one of the doctor's writes as a trial, which removes its object again. If that
// is forbidden nothing is written, and the check has the status given as unremovable.
func (s Store) checkWrite(ctx context.Context, name string, unremovable storage.Status, write func(*trial, context.Context) error, success string) storage.Check {
	c, tried := storage.Check{Name: name, Subject: s.String()}, false
	switch err := s.runTrial(ctx, func(t *trial, ctx context.Context) error {
		tried = true
		return write(t, ctx)
	}, nil); {
	case err == nil:
		return c.OK("%s", success)
	case !tried:
		return c.Found(unremovable, adviceOn(err), "not tried, since objects there cannot be removed (%v)", err)
	case errors.Is(err, errUnlisted):
		return c.Found(storage.Warn, "give the bucket a lifecycle rule that aborts incomplete uploads", "%v", err)
	default:
		return failed(c, err)
	}
}

func trialContent() storage.Content {
	return storage.Content{Reader: strings.NewReader(trialText), Size: int64(len(trialText)), CRC: chunk.Checksum([]byte(trialText))}
}

func (t *trial) checkPublished(ctx context.Context) error {
	object, err := t.Stat(ctx, t.file.Path)
	if err == nil && (object == nil || object.Generation == nil || object.Size != int64(len(trialText))) {
		return errMangled
	}
	return err
}

func (t *trial) publishPut(ctx context.Context) error {
	t.found.put = t.known.get().put
	if err := retryStep(ctx, func() error { return t.put(ctx, t.validPayload(), condition{}, 0) }); err != nil {
		return err
	}
	return t.checkPublished(ctx)
}

func (t *trial) publishUpload(ctx context.Context) (err error) {
	// An upload that could not be aborted would stay.
	upload, c := storage.Upload{Path: t.file.Path, ID: "none"}, trialContent()
	if err := t.Abort(ctx, upload); storage.Denied(err) {
		return err
	}
	if upload.ID, err = t.CreateUpload(ctx, t.file); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout) // also after an interrupt
		defer cancel()
		if failure := t.Abort(ctx, upload); failure != nil && err != nil {
			err = fmt.Errorf("%w; an upload is left open on %s/%s", err, t.Location, upload.Path)
		}
	}()
	etag, err := t.PutPart(ctx, upload, 1, c)
	if err != nil {
		return err
	}
	open, listErr := t.Uploads(ctx, upload.Path)
	_, partsErr := t.Parts(ctx, upload)
	if err := cmp.Or(listErr, partsErr, t.complete(ctx, upload, []storage.Part{{Number: 1, ETag: etag, CRC: &c.CRC}}, c.CRC)); err != nil {
		return err
	}
	if err := t.checkPublished(ctx); err != nil || slices.Contains(open, upload) {
		return err
	}
	return errUnlisted
}

func (t *trial) useSegment(ctx context.Context) error {
	segments := t.Staging("")
	if err := segments.Put(ctx, t.file.Path, trialContent()); err != nil {
		return err
	}
	body, err := segments.Read(ctx, t.file.Path, 1, 8)
	if err != nil {
		return err
	}
	defer body.Close()
	if got, err := io.ReadAll(io.LimitReader(body, 1<<10)); err != nil || string(got) != trialText[1:9] {
		return errMangled
	}
	_, err = segments.List(ctx, "", 1)
	return err
}
