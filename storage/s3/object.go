package s3

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
	"chunkline/storage"
)

// An object names its generation in metadata, so that what is at a path can be
// decided with no help from the ledger.
const (
	headerMeta    = "X-Amz-Meta-"
	headerFormat  = headerMeta + "Chunkline"
	headerCreated = headerMeta + "Chunkline-Created"
	headerID      = headerMeta + "Chunkline-Id"
	headerPath    = headerMeta + "Chunkline-Path"
	// Version 2 adds the path, as a storage.PathKey. In version 1 that name was free for
	// a sender's metadata. A release that knows only version 1 reads both.
	objectFormat = "2"
)

const opStat = "stat the object"

func (s Store) Stat(ctx context.Context, path string) (*storage.Object, error) {
	info, err := s.core.StatObject(ctx, s.Bucket, s.Prefix+path, minio.StatObjectOptions{Checksum: true})
	if err = classify(opStat, err); err != nil {
		if storage.KindOf(err) == storage.Missing {
			return nil, nil
		}
		if storage.KindOf(err) == storage.Refused {
			err = s.explainRefusal(ctx, path)
		}
		return nil, err
	}
	return objectOf(opStat, path, info)
}

func (s Store) Open(ctx context.Context, path string) (*storage.Object, io.ReadCloser, error) {
	body, info, _, err := s.core.GetObject(ctx, s.Bucket, s.Prefix+path, minio.GetObjectOptions{Checksum: true})
	if err = classify("read the object", err); storage.Denied(err) {
		return nil, nil, fmt.Errorf("%w; reading needs s3:GetObject, and kms:Decrypt if the object is encrypted with a KMS key", err)
	} else if err != nil {
		return nil, nil, err
	}
	object, err := objectOf("read the object", path, info)
	if err != nil {
		body.Close()
		return nil, nil, err
	}
	return object, body, nil
}

func objectOf(op, path string, info minio.ObjectInfo) (*storage.Object, error) {
	object := &storage.Object{Size: info.Size, ETag: info.ETag, CRC: decodeCRC(info.ChecksumCRC64NVME)}
	switch format := info.Metadata.Get(headerFormat); format {
	case "", "1":
	case objectFormat:
		// An object that someone copies to another key takes its metadata along,
		// and is no generation of that path.
		if info.Metadata.Get(headerPath) != storage.PathKey(path) {
			return object, nil
		}
	default:
		return nil, &storage.Error{Op: op, Kind: storage.Refused, Err: storage.UnknownFormat{Where: "the object's metadata", Version: format}}
	}
	created, err := time.Parse(time.RFC3339Nano, info.Metadata.Get(headerCreated))
	if id := info.Metadata.Get(headerID); err == nil && id != "" {
		object.Generation = &chunk.Generation{Path: path, Created: created, ID: id}
	}
	return object, nil
}

// explainRefusal asks again with a GET. The answer to a HEAD has no body, so it cannot
// tell a forbidden path from expired credentials.
func (s Store) explainRefusal(ctx context.Context, path string) error {
	body, _, _, err := s.core.GetObject(ctx, s.Bucket, s.Prefix+path, minio.GetObjectOptions{})
	if err == nil {
		body.Close()
	} else if err = classify(opStat, err); storage.KindOf(err) != storage.Missing {
		return err
	}
	return &storage.Error{Op: opStat, Kind: storage.Unavailable, Err: fmt.Errorf("the store refused a HEAD but not a GET")}
}

// objectHeaders returns what an object is created with.
func objectHeaders(f storage.File) http.Header {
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
	h.Set(headerPath, storage.PathKey(f.Path))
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
