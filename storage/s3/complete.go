package s3

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
)

const opComplete = "complete upload"

// checkParts fails with BadPart unless the upload holds all of parts. Some stores
// complete an upload from such parts as they find, and so publish a short file.
func (s Store) checkParts(ctx context.Context, upload storage.Upload, parts []storage.Part) error {
	stored, err := s.Parts(ctx, upload)
	if storage.Denied(err) && len(parts) == 1 {
		return nil // a policy that was written for small files need not allow the listing
	} else if err != nil {
		return beforeWrite(err)
	}
	held := make(map[storage.Part]bool, len(stored))
	for _, p := range stored {
		held[storage.Part{Number: p.Number, ETag: p.ETag}] = true
	}
	for _, want := range parts {
		if !held[storage.Part{Number: want.Number, ETag: want.ETag}] {
			return &storage.Error{Op: opComplete, Kind: storage.BadPart, Err: fmt.Errorf("part %d is missing or was replaced", want.Number)}
		}
	}
	return nil
}

// PrepareCommit makes the commit expire as far as the store takes presigned requests and lets them expire.
// A commit is never certain, since some stores answer a repeated one with success.
func (s Store) PrepareCommit(ctx context.Context, upload storage.Upload, parts []storage.Part, crc uint64, _ *storage.Object, within time.Duration) (storage.Commit, error) {
	if err := s.checkParts(ctx, upload, parts); err != nil {
		return nil, err
	}
	untimed := func(ctx context.Context) (bool, error) { return false, s.complete(ctx, upload, parts, crc) }
	m := s.known.get()
	if m.expiry == refused || m.expiry == ignored || s.known.putsPaused() {
		return untimed, nil
	}
	now, err := s.storeTime(ctx)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (bool, error) {
		header, list := completion(parts, crc, !m.part.omitCRC)
		header.Set("Content-Type", "application/xml")
		body, err := xml.Marshal(struct {
			XMLName xml.Name             `xml:"http://s3.amazonaws.com/doc/2006-03-01/ CompleteMultipartUpload"`
			Parts   []minio.CompletePart `xml:"Part"`
		}{Parts: list})
		if err != nil {
			return false, &storage.Error{Op: opComplete, Kind: storage.Unavailable, Err: err}
		}
		request := presigned{opComplete, http.MethodPost, upload.Path, url.Values{"uploadId": {upload.ID}}, header, now, within}
		err = s.sendPresigned(ctx, request, payload{open: func() io.Reader { return bytes.NewReader(body) }, size: int64(len(body))})
		switch {
		case err == nil:
			s.known.uploadCompleted(s.Prefix + upload.Path)
		case storage.KindOf(err) == storage.Missing: // as in classifyUpload
			return false, &storage.Error{Op: opComplete, Kind: storage.NoUpload, Err: responseOf(err)}
		case errors.Is(err, storage.ErrExpired):
		case storage.KindOf(err) == storage.Refused, notImplemented(err), responseOf(err).StatusCode == http.StatusForbidden:
			return untimed(ctx) // the request came in time, and the store may object only to its form
		}
		return false, err
	}, nil
}

func (s Store) complete(ctx context.Context, upload storage.Upload, parts []storage.Part, crc uint64) error {
	err := s.known.get().part.withCRCFallback(func(withCRC bool) error {
		header, list := completion(parts, crc, withCRC)
		_, err := s.core.CompleteMultipartUpload(ctx, s.Bucket, s.Prefix+upload.Path, upload.ID, list, minio.PutObjectOptions{UserMetadata: asMetadata(header)})
		return classifyUpload(opComplete, err)
	})
	if err == nil {
		s.known.uploadCompleted(s.Prefix + upload.Path)
	}
	return err
}

// completion returns the headers and the list of parts that complete an upload.
func completion(parts []storage.Part, crc uint64, withCRC bool) (http.Header, []minio.CompletePart) {
	header := http.Header{}
	// MinIO refuses the right CRC of an empty file. A single part's CRC says all the same.
	if withCRC && (crc != 0 || len(parts) > 1) {
		header = http.Header{headerCRC: {encodeCRC(crc)}, headerChecksumType: {fullObject}}
	}
	list := make([]minio.CompletePart, len(parts))
	for i, p := range parts {
		list[i] = minio.CompletePart{PartNumber: int(p.Number), ETag: p.ETag}
		if p.CRC != nil && withCRC {
			list[i].ChecksumCRC64NVME = encodeCRC(*p.CRC)
		}
	}
	return header, list
}
