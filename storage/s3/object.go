package s3

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/source/chunk"
	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

// An object names its generation in metadata, so that what is at a path can be
// decided with no help from the ledger.
const (
	headerMeta    = "X-Amz-Meta-"
	headerFormat  = headerMeta + "Chunkline"
	headerCreated = headerMeta + "Chunkline-Created"
	headerID      = headerMeta + "Chunkline-Id"
	headerPath    = headerMeta + "Chunkline-Path"
	headerLineage = headerMeta + "Chunkline-Lineage"
	// headerContent has the size and the CRC, where those were known when the object was begun.
	headerContent = headerMeta + "Chunkline-Content"
	contentLayout = "%d %016x"
	// Version 2 adds the path, as a storage.PathKey, and version 3 the lineage and the content.
	// In earlier versions those names were free for a sender's metadata.
	objectFormat = "3"
)

const opStat = "stat the object"

func (s Store) Stat(ctx context.Context, path string) (*storage.Object, error) {
	object, _, err := s.head(ctx, path)
	return object, err
}

// head is Stat that also returns the store's own answer.
func (s Store) head(ctx context.Context, path string) (*storage.Object, minio.ObjectInfo, error) {
	info, err := s.core.StatObject(ctx, s.Bucket, s.Prefix+path, minio.StatObjectOptions{Checksum: true})
	if err = classify(opStat, err); err != nil {
		if storage.KindOf(err) == storage.Missing {
			return nil, info, nil
		}
		if storage.KindOf(err) == storage.Refused {
			err = s.explainRefusal(ctx, path)
		}
		return nil, info, err
	}
	object, err := s.objectOf(opStat, path, info)
	return object, info, err
}

func (s Store) Open(ctx context.Context, path string) (*storage.Object, io.ReadCloser, error) {
	return s.open(ctx, path, "")
}

// open reads one of the bucket's own versions of a key, or with "" the current one.
func (s Store) open(ctx context.Context, path, versionID string) (*storage.Object, io.ReadCloser, error) {
	body, info, _, err := s.core.GetObject(ctx, s.Bucket, s.Prefix+path, minio.GetObjectOptions{Checksum: true, VersionID: versionID})
	if err = classify("read the object", err); storage.Denied(err) {
		return nil, nil, fmt.Errorf("%w; reading needs s3:GetObject, and kms:Decrypt if the object is encrypted with a KMS key", err)
	} else if err != nil {
		return nil, nil, err
	}
	object, err := s.objectOf("read the object", path, info)
	if err != nil {
		body.Close()
		return nil, nil, err
	}
	return object, body, nil
}

func (s Store) objectOf(op, path string, info minio.ObjectInfo) (*storage.Object, error) {
	object := &storage.Object{Size: info.Size, ETag: info.ETag, CRC: decodeCRC(info.ChecksumCRC64NVME), Modified: info.LastModified}
	if err := identify(object, path, info.Metadata); err != nil {
		return nil, &storage.Error{Op: op, Kind: storage.Refused, Err: err}
	}
	if since := s.setUp(); object.Altered || object.Generation == nil && !since.IsZero() && object.Modified.After(since) {
		object.Edited = object.Modified
	}
	return object, nil
}

// identify adds what the metadata says to an object.
func identify(object *storage.Object, path string, h http.Header) error {
	format := h.Get(headerFormat)
	if !slices.Contains([]string{"", "1", "2", objectFormat}, format) {
		return storage.UnknownFormat{Where: "the object's metadata", Version: format}
	}
	created, err := time.Parse(time.RFC3339Nano, h.Get(headerCreated))
	g := chunk.Generation{Path: path, Created: created, ID: h.Get(headerID)}
	if err != nil || g.ID == "" {
		return nil //nolint:nilerr // someone else wrote the object
	}
	// An object that someone copies to another key takes its metadata along,
	// and is no generation of that path.
	if key := h.Get(headerPath); format != "" && format != "1" && key != storage.PathKey(path) {
		if object.Kept = storage.Keeps(path, key, g); !object.Kept {
			return nil
		}
	}
	if object.Generation = &g; format != objectFormat {
		return nil
	}
	object.Lineage = h.Get(headerLineage)
	// Some tools, such as file systems over a bucket, keep the metadata when they write other bytes.
	var sent chunk.Sum
	if n, _ := fmt.Sscanf(h.Get(headerContent), contentLayout, &sent.Size, &sent.CRC); n == 2 {
		object.Altered = sent.Size != object.Size || object.CRC != nil && *object.CRC != sent.CRC
		if object.CRC = &sent.CRC; object.Altered {
			object.CRC = nil
		}
	}
	return nil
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
		h.Set(headerMeta+name, remote.HeaderValue(value))
	}
	setGeneration(h, f.Generation, f.Lineage) // last, so that a user's metadata cannot pose as another generation
	return h
}

func setGeneration(h http.Header, g chunk.Generation, lineage string) {
	h.Set(headerFormat, objectFormat)
	h.Set(headerCreated, g.Created.UTC().Format(time.RFC3339Nano))
	h.Set(headerID, g.ID)
	h.Set(headerPath, storage.PathKey(g.Path))
	h.Del(headerContent)
	if h.Del(headerLineage); lineage != "" {
		h.Set(headerLineage, remote.HeaderValue(lineage))
	}
}

func setContent(h http.Header, size int64, crc uint64) {
	h.Set(headerContent, fmt.Sprintf(contentLayout, size, crc))
}
