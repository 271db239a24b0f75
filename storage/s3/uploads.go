package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"chunkline/storage"
)

// Uploads leaves out an upload whose listed id may not be the one that it was
// created with, since the caller would take it for abandoned and abort it.
func (s Store) Uploads(ctx context.Context, path string) ([]storage.Upload, error) {
	uploads, _, err := s.identifyUploads(ctx, path)
	return uploads, err
}

func (s Store) InUse(ctx context.Context, upload storage.Upload, within time.Duration) (bool, error) {
	if storage.LooksKept(upload.Path) {
		return s.stillCopying(ctx, upload)
	}
	parts, err := s.core.ListObjectParts(ctx, s.Bucket, s.Prefix+upload.Path, upload.ID, 0, 1)
	if err = classifyUpload("list parts", err); storage.KindOf(err) == storage.NoUpload {
		return false, nil
	} else if err != nil || len(parts.ObjectParts) == 0 {
		return false, err
	}
	listed, _, err := s.listUploads(ctx, upload.Path)
	created := cmp.Or(listed[upload], parts.ObjectParts[0].LastModified) // SeaweedFS tells no other date
	const precision = 2 * time.Second                                    // of the store's dates
	now, known := s.transport.clock.At(time.Now())
	return err == nil && known && now.Sub(created) < within-precision, err
}

// identifyUploads also reports whether it left any out. An untried store is
// asked twice, since Cloudflare R2 lists an upload under a new id each time.
func (s Store) identifyUploads(ctx context.Context, path string) (uploads []storage.Upload, more bool, err error) {
	ids := s.known.get().uploadIDs
	first, _, err := s.listUploads(ctx, path)
	switch {
	case err != nil || len(first) == 0 || ids == honoured:
		return slices.Collect(maps.Keys(first)), false, err
	case ids == ignored:
		return nil, true, nil
	}
	second, _, err := s.listUploads(ctx, path)
	for upload := range second {
		if _, again := first[upload]; again {
			uploads = append(uploads, upload)
		}
	}
	return uploads, len(uploads) < len(second), err
}

// checkOpen tells an empty upload from one that is gone, which some stores list alike.
func (s Store) checkOpen(ctx context.Context, upload storage.Upload) error {
	open, more, err := s.identifyUploads(ctx, upload.Path)
	if err == nil && !more && !slices.Contains(open, upload) {
		return &storage.Error{Op: "list parts", Kind: storage.NoUpload, Err: errors.New("the upload is not open")}
	}
	return err
}

// keyEncoding is the form of the keys in a listing of uploads. The listing's own
// word is not enough: SeaweedFS says that they are percent-encoded although they
// are not, and Ceph RGW encodes them without saying so.
type keyEncoding int

const (
	asClaimed keyEncoding = iota
	literalKeys
	encodedKeys
)

// listUploads returns uploads as the store names them, with when each was created. If the path
// has a percent sign, it also reports in which form that came back.
func (s Store) listUploads(ctx context.Context, path string) (uploads map[storage.Upload]time.Time, seen keyEncoding, err error) {
	uploads = map[storage.Upload]time.Time{}
	prefix, known := s.Prefix+path, s.known.get().listedKeys
	for keyMarker, idMarker := "", ""; ; {
		page, err := s.core.ListMultipartUploads(ctx, s.Bucket, prefix, keyMarker, idMarker, "", pageSize)
		if err != nil {
			return nil, asClaimed, classify("list uploads", err)
		}
		claimed := page.EncodingType == claimedEncoding
		for _, u := range page.Uploads {
			key := known.decode(u.Key, prefix, claimed)
			if key == prefix && strings.Contains(prefix, "%") {
				if seen = encodedKeys; key == u.Key {
					seen = literalKeys
				}
			}
			if found, ok := strings.CutPrefix(key, s.Prefix); ok && (path == "" || found == path) {
				uploads[storage.Upload{Path: found, ID: u.UploadID}] = u.Initiated.UTC()
			}
		}
		next := page.NextKeyMarker
		if claimed { // Ceph RGW leaves the marker as it is
			next = known.decode(next, prefix, claimed)
		}
		if !page.IsTruncated || next == keyMarker && page.NextUploadIDMarker == idMarker {
			return uploads, seen, nil
		}
		keyMarker, idMarker = next, page.NextUploadIDMarker
	}
}

// decode returns the key that a listing for prefix means. Without a trial, the
// prefix itself is recognised in either form, and other keys are as claimed.
func (e keyEncoding) decode(key, prefix string, claimed bool) string {
	decoded, err := url.QueryUnescape(key)
	switch {
	case err != nil, e == literalKeys, key == prefix: // encoding never shortens a key
		return key
	case e == encodedKeys, claimed, decoded == prefix:
		return decoded
	}
	return key
}

// claimedEncoding is a name that minio-go does not know, and so does not decode.
const claimedEncoding = "claimed-url"

// deferDecoding leaves the keys in a listing of uploads for listUploads to decode.
func deferDecoding(response *http.Response) error {
	text, err := bufferBody(response)
	text = bytes.Replace(text, []byte("<EncodingType>url<"), []byte("<EncodingType>"+claimedEncoding+"<"), 1)
	response.Body = io.NopCloser(bytes.NewReader(text))
	return err
}
