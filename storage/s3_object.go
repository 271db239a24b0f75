package storage

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
)

// An object names its generation in metadata, so that what is at a path can be
// decided with no help from the ledger.
const (
	headerMeta    = "X-Amz-Meta-"
	headerFormat  = headerMeta + "Chunkline"
	headerCreated = headerMeta + "Chunkline-Created"
	headerID      = headerMeta + "Chunkline-Id"
	headerPath    = headerMeta + "Chunkline-Path"
	// Version 2 adds the path, as a pathKey. In version 1 that name was free for
	// a sender's metadata. A release that knows only version 1 reads both.
	objectFormat = "2"
)

const opStat = "stat the object"

type s3Destination struct{ s3Folder }

func (d s3Destination) Look(ctx context.Context, path string) (*Object, error) {
	info, err := d.core.StatObject(ctx, d.Bucket, d.Prefix+path, minio.StatObjectOptions{Checksum: true})
	if err = classify(opStat, err); err != nil {
		if KindOf(err) == Missing {
			return nil, nil
		}
		if KindOf(err) == Refused {
			err = d.explainRefusal(ctx, path)
		}
		return nil, err
	}
	return objectOf(opStat, path, info)
}

func (d s3Destination) Open(ctx context.Context, path string) (*Object, io.ReadCloser, error) {
	body, info, _, err := d.core.GetObject(ctx, d.Bucket, d.Prefix+path, minio.GetObjectOptions{Checksum: true})
	if err != nil {
		return nil, nil, classify("read the object", err)
	}
	object, err := objectOf("read the object", path, info)
	if err != nil {
		body.Close()
		return nil, nil, err
	}
	return object, body, nil
}

func objectOf(op, path string, info minio.ObjectInfo) (*Object, error) {
	object := &Object{Size: info.Size, ETag: info.ETag, CRC: decodeCRC(info.ChecksumCRC64NVME)}
	switch format := info.Metadata.Get(headerFormat); format {
	case "", "1":
	case objectFormat:
		// An object that someone copies to another key takes its metadata along,
		// and is no generation of that path.
		if info.Metadata.Get(headerPath) != pathKey(path) {
			return object, nil
		}
	default:
		return nil, &Error{Op: op, Kind: Refused, Err: unknownFormat{"the object's metadata", format}}
	}
	created, err := time.Parse(time.RFC3339Nano, info.Metadata.Get(headerCreated))
	if id := info.Metadata.Get(headerID); err == nil && id != "" {
		object.Generation = &chunk.Generation{Path: path, Created: created, ID: id}
	}
	return object, nil
}

// explainRefusal asks again with a GET. The answer to a HEAD has no body, so it cannot
// tell a forbidden path from expired credentials.
func (d s3Destination) explainRefusal(ctx context.Context, path string) error {
	body, _, _, err := d.core.GetObject(ctx, d.Bucket, d.Prefix+path, minio.GetObjectOptions{})
	if err == nil {
		body.Close()
	} else if err = classify(opStat, err); KindOf(err) != Missing {
		return err
	}
	return &Error{Op: opStat, Kind: Unavailable, Err: fmt.Errorf("the store refused a HEAD but not a GET")}
}

// headers returns what an object is created with.
func (f File) headers() http.Header {
	h := http.Header{"Content-Type": {"application/octet-stream"}}
	if contentType := mime.TypeByExtension(path.Ext(f.Path)); contentType != "" {
		h.Set("Content-Type", contentType)
	}
	if t := f.ModTime; t.Unix() > 0 {
		h.Set(headerMeta+"Mtime", fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())) // as rclone keeps it
	}
	for name, value := range f.Meta {
		h.Set(headerMeta+name, headerValue(value))
	}
	// Last, so that a user's metadata cannot pose as another generation.
	h.Set(headerFormat, objectFormat)
	h.Set(headerCreated, f.Created.UTC().Format(time.RFC3339Nano))
	h.Set(headerID, f.ID)
	h.Set(headerPath, pathKey(f.Path))
	return h
}

// headerValue returns value as it is if HTTP and request signing leave it
// alone, and otherwise as an RFC 2047 word, which is how S3 shows such values.
func headerValue(value string) string {
	plain := !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) &&
		strings.Join(strings.Fields(value), " ") == value && value != "" && !strings.Contains(value, "=?")
	if plain {
		return value
	}
	return "=?UTF-8?B?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?="
}

// s3Target publishes in a bucket. Its draft is a signed, conditional PUT, which
// expires by itself and so needs no revoking. Where the store would not refuse a stale
// or damaged one, it has no drafts, and even a small file needs an upload.
type s3Target struct{ s3Destination }

func (s3Target) Name() string     { return "the store" }
func (s3Target) TakesParts() bool { return true }

func (s3Target) Drafts(context.Context, string) ([]DraftName, error) { return nil, nil }
func (s3Target) Revoke(context.Context, DraftName) error             { return nil }

func (t s3Target) Probe(ctx context.Context, _ time.Duration) error { return t.s3Folder.Probe(ctx) }

func (t s3Target) Stat(ctx context.Context, path string) (*Object, error) { return t.Look(ctx, path) }

func (t s3Target) ReadRange(ctx context.Context, path string, offset, size int64) (io.ReadCloser, error) {
	return t.readRange(ctx, "read the object", path, offset, size)
}

func (t s3Target) Begin(ctx context.Context, _ Lease, w Write) (Draft, error) {
	if !t.capabilitiesOf(t.Bucket).fencesPut(w.Size) || t.known.putsPaused(t.Bucket) {
		return nil, &Error{Op: opPut, Kind: Unavailable, Err: ErrNeedsUpload}
	}
	put, err := t.Prepare(ctx, w)
	return &s3Draft{folder: t.s3Folder, path: w.Path, put: put}, err
}

type s3Draft struct {
	folder s3Folder
	path   string
	put    Put
	body   io.Reader
}

func (d *s3Draft) Append(_ context.Context, content Content) error {
	if d.body != nil {
		return &Error{Op: opPut, Kind: Refused, Err: errors.New("a PUT takes its content in one piece")}
	}
	d.body = content.Reader
	return nil
}

func (d *s3Draft) Publish(ctx context.Context) error {
	err := d.put(ctx, d.body)
	if !Denied(err) {
		return err
	}
	// A policy can deny presigned requests and allow all others.
	d.folder.known.putDenied(d.folder.Bucket, d.folder.Prefix+d.path)
	return fmt.Errorf("%w: %w", ErrNeedsUpload, err)
}

func (d *s3Draft) Close() {}
