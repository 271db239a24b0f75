package s3

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"chunkline/storage"
)

// tryUploads completes no upload, so it also works where an object could not be removed.
func (t *trial) tryUploads(ctx context.Context) (err error) {
	// An upload that could not be aborted would stay.
	if err := t.Abort(ctx, storage.Upload{Path: t.file.Path, ID: "none"}); storage.Denied(err) {
		return err
	}
	opened, unanswered := map[bool]storage.Upload{}, false // by whether the upload has a CRC
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout/2)
		defer cancel()
		for _, upload := range opened {
			err = cmp.Or(err, retryStep(ctx, func() error { return t.Abort(ctx, upload) }))
		}
		if unanswered {
			err = cmp.Or(err, retryStep(ctx, func() error { return t.abortAll(ctx, t.file.Path, time.Time{}) }))
		}
	}()
	var last storage.Upload
	var sound payload // a correct part that the store has taken
	part, err := tryChecksums(ctx, func(p payload) error {
		withCRC := p.crc != ""
		if _, ok := opened[withCRC]; !ok {
			id, err := t.createUpload(ctx, t.file, withCRC)
			if err != nil {
				unanswered = unanswered || storage.KindOf(err) == storage.Unknown
				return err
			}
			opened[withCRC] = storage.Upload{Path: t.file.Path, ID: id}
		}
		_, err := t.putPart(ctx, opened[withCRC], 1, p)
		if err == nil {
			last, sound = opened[withCRC], trialPayload(trialText).like(p)
		}
		return err
	})
	if err == nil && !part.checked {
		err = t.tryETags(ctx, last, sound)
	}
	if err != nil {
		return err
	}
	t.found.part = part
	if err := t.tryEmptyPart(ctx, last, sound); err != nil {
		return err
	}
	listing := t.tryListing(ctx, last) // its failure must not hide what an abort does
	return cmp.Or(t.tryAbort(ctx, last, sound), listing)
}

// tryETags finds out whether a part's ETag is its MD5. One match shows that, while
// a mismatch may come from damage, which this store does not refuse.
func (t *trial) tryETags(ctx context.Context, upload storage.Upload, p payload) error {
	for range trialAttempts {
		var etag string
		if err := retryStep(ctx, func() (err error) {
			etag, err = t.putPart(ctx, upload, 1, p)
			return err
		}); err != nil {
			return err
		}
		if p.hasETag(etag) {
			t.found.etags = honoured
			return nil
		}
	}
	t.found.etags = ignored
	return nil
}

func (t *trial) tryEmptyPart(ctx context.Context, upload storage.Upload, like payload) error {
	empty := trialPayload("").like(like)
	empty.open, empty.size = func() io.Reader { return http.NoBody }, 0
	v, err := verdictOf(ctx, never, func() error {
		_, err := t.putPart(ctx, upload, 1, empty)
		return err
	})
	if err != nil {
		return err
	}
	if t.found.emptyPart = honoured; v == rejected {
		t.found.emptyPart = refused
	}
	return nil
}

func (t *trial) tryAbort(ctx context.Context, upload storage.Upload, p payload) (err error) {
	if err := retryStep(ctx, func() error { return t.Abort(ctx, upload) }); err != nil {
		return err
	}
	t.found.abort, err = trySafeguard(ctx, func(err error) bool { return storage.KindOf(err) == storage.NoUpload }, func() error {
		_, err := t.putPart(ctx, upload, 1, p)
		return err
	})
	return err
}

func (t *trial) tryListing(ctx context.Context, upload storage.Upload) error {
	return retryStep(ctx, func() error {
		listed, encoding, err := t.listUploads(ctx, t.file.Path)
		if err != nil {
			return err
		}
		t.found.uploadIDs, t.found.listedKeys = honoured, encoding
		if _, ok := listed[upload]; !ok {
			t.found.uploadIDs = ignored
		}
		return nil
	})
}
