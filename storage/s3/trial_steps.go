package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"time"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// A safeguard counts as working only if the store accepts a correct request and
// refuses a wrong one with the very error that the safeguard calls for. Any other
// failure is treated as transient, and proves nothing.

// verdict is the store's definite answer to a request of the trial.
type verdict int

const (
	accepted verdict = iota
	caught           // it was refused for the mistake that was made on purpose
	rejected         // the store does not take such a request at all
)

// verdictOf retries a request until there is a verdict. The verdict is caught if isCaught
// matches the error. A rejection turns a safeguard off, so it must come twice in a row.
func verdictOf(ctx context.Context, isCaught func(error) bool, request func() error) (v verdict, err error) {
	rejections := 0
	err = retryStep(ctx, func() error {
		switch err := request(); {
		case err == nil:
			v = accepted
		case isCaught(err):
			v = caught
		case unsupported(err):
			if v, rejections = rejected, rejections+1; rejections < 2 {
				return &storage.Error{Op: "try the store", Kind: storage.Unavailable, Err: err}
			}
		default:
			rejections = 0
			return err
		}
		return nil
	})
	return v, err
}

// trySafeguard makes a request that the store ought not to accept.
func trySafeguard(ctx context.Context, isCaught func(error) bool, request func() error) (support, error) {
	switch v, err := verdictOf(ctx, isCaught, request); {
	case err != nil:
		return untried, err
	case v == accepted:
		return ignored, nil
	}
	return honoured, nil
}

func never(error) bool { return false }

const trialText = "Written by chunkline to test this store. Safe to remove.\n"

// trialPayload returns the trial's bytes, with the checksums of the text claimed.
func trialPayload(claimed string) payload {
	digest, actual := md5.Sum([]byte(claimed)), md5.Sum([]byte(trialText))
	return payload{
		open: func() io.Reader { return bytes.NewReader([]byte(trialText)) }, rewinds: true, size: int64(len(trialText)),
		crc: encodeCRC(chunk.Checksum([]byte(claimed))), md5: base64.StdEncoding.EncodeToString(digest[:]), digest: hex.EncodeToString(actual[:]),
	}
}

// tryChecksums picks the checksums for one kind of write. The CRC alone is best,
// since it is known beforehand. Beside Content-MD5 it is still sent where
// possible, since another worker may have opened the upload with it.
func tryChecksums(ctx context.Context, write func(payload) error) (checksums, error) {
	var unchecked checksums
	for _, c := range []checksums{{omitMD5: true}, {}, {omitCRC: true}} {
		right, wrong := c.pick(trialPayload(trialText)), c.pick(trialPayload("other bytes"))
		if !c.omitMD5 {
			wrong.crc = right.crc // only Content-MD5 is on trial
		}
		if v, err := verdictOf(ctx, never, func() error { return write(right) }); err != nil {
			return checksums{}, err
		} else if v == rejected {
			continue
		}
		v, err := verdictOf(ctx, wrongChecksum, func() error { return write(wrong) })
		if err != nil {
			return checksums{}, err
		}
		if c.tried, c.checked = true, v == caught; c.checked {
			return c, nil
		}
		unchecked = cmp.Or(unchecked, c)
	}
	if !unchecked.tried {
		return unchecked, errors.New("the store rejects the trial's write with any checksum")
	}
	return unchecked, nil
}

func (t *trial) staging(ctx context.Context) (err error) {
	t.found.segment, err = tryChecksums(ctx, func(p payload) error { return staging{t.Store}.put(ctx, t.file.Path, p) })
	return err
}

func (t *trial) destination(ctx context.Context) (err error) {
	if t.found.put, err = tryChecksums(ctx, func(p payload) error { return t.put(ctx, p, condition{}, 0) }); storage.Denied(err) {
		// If the same write is allowed with its signature in a header, only presigning is denied.
		if err := t.staging(ctx); err != nil {
			return err
		}
		t.found.expiry = refused
		return t.tryUploads(ctx)
	} else if err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{t.tryReplace, t.tryCreate, t.tryExpiry, t.tryUploads, t.tryCopy} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// put writes the object as a file is published, with a signature of some age.
func (t *trial) put(ctx context.Context, p payload, c condition, age time.Duration) error {
	now, err := t.storeTime(ctx)
	if err != nil {
		return err
	}
	return signedPut{t.Store, storage.Write{File: t.file, Size: p.size, CRC: trialContent().CRC, Within: trialTimeout}, now.Add(-age)}.send(ctx, p, c)
}

// validPayload returns the payload that a correct PUT has on this store.
func (t *trial) validPayload() payload { return t.found.put.pick(trialPayload(trialText)) }

// tryCondition makes a write whose condition holds, and then one whose condition does not.
func tryCondition(ctx context.Context, right, wrong func() error) (support, error) {
	if v, err := verdictOf(ctx, failedCondition, right); err != nil {
		return untried, err
	} else if v != accepted {
		return refused, nil
	}
	if v, err := verdictOf(ctx, failedCondition, wrong); err != nil {
		return untried, err
	} else if v != caught {
		return ignored, nil
	}
	return honoured, nil
}

func (t *trial) tryReplace(ctx context.Context) error {
	for _, form := range []support{honoured, unquoted} {
		put := func(etag string) error { return t.put(ctx, t.validPayload(), ifMatch(etag, form), 0) }
		found, err := tryCondition(ctx, func() error {
			// A write whose reply was lost may have changed the ETag.
			object, err := t.Stat(ctx, t.file.Path)
			if object == nil {
				return cmp.Or(err, errors.New("the object that was just written is missing"))
			}
			return put(object.ETag)
		}, func() error { return put("0123456789abcdef0123456789abcdef") })
		if found == honoured {
			found = form
		}
		// A store that refuses the quotes and ignores what has none must not be sent the quotes.
		if found == ignored && form == unquoted {
			break
		}
		if found != refused {
			t.found.replace = found
			return err
		}
	}
	t.found.replace = refused
	return nil
}

func (t *trial) tryCreate(ctx context.Context) (err error) {
	put := func() error { return t.put(ctx, t.validPayload(), ifAbsent, 0) }
	t.found.create, err = tryCondition(ctx, func() error {
		if err := t.remove(ctx); err != nil {
			return err
		}
		return put()
	}, put)
	if t.found.create == refused { // the object is needed again
		return retryStep(ctx, func() error { return t.put(ctx, t.validPayload(), condition{}, 0) })
	}
	return err
}

// tryExpiry backdates a signature, and so need not wait for it to expire.
func (t *trial) tryExpiry(ctx context.Context) (err error) {
	expired := func(err error) bool { return errors.Is(err, storage.ErrExpired) }
	t.found.expiry, err = trySafeguard(ctx, expired, func() error { return t.put(ctx, t.validPayload(), condition{}, 2*trialTimeout) })
	return err
}
