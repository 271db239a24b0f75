package storage

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Uploads leaves out an upload whose listed id may not be the one that it was
// created with, since the caller would take it for abandoned and abort it.
func (d s3Destination) Uploads(ctx context.Context, path string) ([]Upload, error) {
	uploads, _, err := d.identifyUploads(ctx, path)
	return uploads, err
}

// InUse implements SharedUploads.
func (d s3Destination) InUse(ctx context.Context, upload Upload, within time.Duration) (bool, error) {
	parts, err := d.core.ListObjectParts(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID, 0, 1)
	if err = classifyUpload("list parts", err); KindOf(err) == NoUpload {
		return false, nil
	} else if err != nil || len(parts.ObjectParts) == 0 {
		return false, err
	}
	listing, err := d.core.ListMultipartUploads(ctx, d.Bucket, d.Prefix+upload.Path, "", "", "", pageSize)
	if err != nil {
		return false, classify("list uploads", err)
	}
	created := parts.ObjectParts[0].LastModified // SeaweedFS tells no other date
	for _, u := range listing.Uploads {
		if u.UploadID == upload.ID && !u.Initiated.IsZero() {
			created = u.Initiated
		}
	}
	const precision = 2 * time.Second // of the store's dates
	now, known := d.transport.clock.at(time.Now())
	return known && now.Sub(created) < within-precision, nil
}

// identifyUploads also reports whether it left any out. An untried store is
// asked twice, since Cloudflare R2 lists an upload under a new id each time.
func (d s3Destination) identifyUploads(ctx context.Context, path string) (uploads []Upload, more bool, err error) {
	ids := d.capabilitiesOf(d.Bucket).uploadIDs
	first, _, err := d.listUploads(ctx, path)
	switch {
	case err != nil || len(first) == 0 || ids == honoured:
		return first, false, err
	case ids == ignored:
		return nil, true, nil
	}
	second, _, err := d.listUploads(ctx, path)
	seen := make(map[Upload]bool, len(first))
	for _, upload := range first {
		seen[upload] = true
	}
	listed := len(second)
	uploads = slices.DeleteFunc(second, func(u Upload) bool { return !seen[u] })
	return uploads, len(uploads) < listed, err
}

// checkOpen tells an empty upload from one that is gone, which some stores list alike.
func (d s3Destination) checkOpen(ctx context.Context, upload Upload) error {
	open, more, err := d.identifyUploads(ctx, upload.Path)
	if err == nil && !more && !slices.Contains(open, upload) {
		return &Error{Op: "list parts", Kind: NoUpload, Err: errors.New("the upload is not open")}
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

// listUploads returns uploads as the store names them. If the path has a percent
// sign, it also reports in which form that came back.
func (d s3Destination) listUploads(ctx context.Context, path string) (uploads []Upload, seen keyEncoding, err error) {
	prefix, known := d.Prefix+path, d.capabilitiesOf(d.Bucket).listedKeys
	for keyMarker, idMarker := "", ""; ; {
		page, err := d.core.ListMultipartUploads(ctx, d.Bucket, prefix, keyMarker, idMarker, "", pageSize)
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
			if found, ok := strings.CutPrefix(key, d.Prefix); ok && (path == "" || found == path) {
				uploads = append(uploads, Upload{Path: found, ID: u.UploadID})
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
