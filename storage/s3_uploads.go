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
)

// Uploads leaves out an upload whose listed id may not be the one that it was
// created with, since the caller would take it for abandoned and abort it.
func (d s3Destination) Uploads(ctx context.Context, path string) ([]Upload, error) {
	uploads, _, err := d.identifyUploads(ctx, path)
	return uploads, err
}

// identifyUploads also reports whether it left any out. An untried store is
// asked twice, since Cloudflare R2 lists an upload under a new id each time.
func (d s3Destination) identifyUploads(ctx context.Context, path string) (uploads []Upload, more bool, err error) {
	ids := d.meansFor(d.Bucket).uploadIDs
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

// listUploads returns uploads as the store names them. It also reports whether
// the path came back unencoded in a listing that claims to be encoded.
func (d s3Destination) listUploads(ctx context.Context, path string) (uploads []Upload, literal bool, err error) {
	prefix, literalKeys := d.Prefix+path, d.meansFor(d.Bucket).literalKeys
	for keyMarker, idMarker := "", ""; ; {
		page, err := d.core.ListMultipartUploads(ctx, d.Bucket, prefix, keyMarker, idMarker, "", pageSize)
		if err != nil {
			return nil, false, classify("list uploads", err)
		}
		encoded := page.EncodingType == claimedEncoding && !literalKeys
		decode := func(key string) string {
			// Encoding never shortens a key, so one that equals the prefix is the prefix.
			if decoded, err := url.QueryUnescape(key); encoded && err == nil && key != prefix {
				return decoded
			}
			return key
		}
		for _, u := range page.Uploads {
			literal = literal || encoded && u.Key == prefix && strings.Contains(prefix, "%")
			if found, ok := strings.CutPrefix(decode(u.Key), d.Prefix); ok && (path == "" || found == path) {
				uploads = append(uploads, Upload{Path: found, ID: u.UploadID})
			}
		}
		next := decode(page.NextKeyMarker)
		if !page.IsTruncated || next == keyMarker && page.NextUploadIDMarker == idMarker {
			return uploads, literal, nil
		}
		keyMarker, idMarker = next, page.NextUploadIDMarker
	}
}

// claimedEncoding is a name that minio-go does not know, and so does not decode.
const claimedEncoding = "claimed-url"

// deferDecoding leaves the keys in a listing of uploads for listUploads to
// decode. SeaweedFS says that they are percent-encoded although they are not.
func deferDecoding(response *http.Response) error {
	text, err := readAnswer(response)
	text = bytes.Replace(text, []byte("<EncodingType>url<"), []byte("<EncodingType>"+claimedEncoding+"<"), 1)
	response.Body = io.NopCloser(bytes.NewReader(text))
	return err
}
