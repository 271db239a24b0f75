package storage

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/minio/minio-go/v7"
)

const opComplete = "complete upload"

// checkParts fails with BadPart unless the upload holds all of parts. Some stores
// complete an upload from such parts as they find, and so publish a short file.
func (d s3Destination) checkParts(ctx context.Context, upload Upload, parts []Part) error {
	stored, err := d.Parts(ctx, upload)
	if Denied(err) && len(parts) == 1 {
		return nil // a policy that was written for small files need not allow the listing
	} else if err != nil {
		return beforeWrite(err)
	}
	held := make(map[Part]bool, len(stored))
	for _, p := range stored {
		held[Part{Number: p.Number, ETag: p.ETag}] = true
	}
	for _, want := range parts {
		if !held[Part{Number: want.Number, ETag: want.ETag}] {
			return &Error{Op: opComplete, Kind: BadPart, Err: fmt.Errorf("part %d is missing or was replaced", want.Number)}
		}
	}
	return nil
}

func (d s3Destination) Complete(ctx context.Context, upload Upload, parts []Part, crc uint64) error {
	if err := d.checkParts(ctx, upload, parts); err != nil {
		return err
	}
	return d.complete(ctx, upload, parts, crc)
}

// PrepareComplete implements TimedCompleter, as far as the store takes presigned requests and lets them expire.
func (d s3Destination) PrepareComplete(ctx context.Context, upload Upload, parts []Part, crc uint64, within time.Duration) (func(context.Context) error, error) {
	if err := d.checkParts(ctx, upload, parts); err != nil {
		return nil, err
	}
	untimed := func(ctx context.Context) error { return d.complete(ctx, upload, parts, crc) }
	m := d.capabilitiesOf(d.Bucket)
	if m.expiry == refused || m.expiry == ignored || d.known.putsPaused(d.Bucket) {
		return untimed, nil
	}
	now, err := d.storeTime(ctx)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		header, list := completion(parts, crc, !m.part.omitCRC)
		header.Set("Content-Type", "application/xml")
		body, err := xml.Marshal(struct {
			XMLName xml.Name             `xml:"http://s3.amazonaws.com/doc/2006-03-01/ CompleteMultipartUpload"`
			Parts   []minio.CompletePart `xml:"Part"`
		}{Parts: list})
		if err != nil {
			return &Error{Op: opComplete, Kind: Unavailable, Err: err}
		}
		request := presigned{opComplete, http.MethodPost, upload.Path, url.Values{"uploadId": {upload.ID}}, header, now, within}
		err = d.sendPresigned(ctx, request, payload{open: func() io.Reader { return bytes.NewReader(body) }, size: int64(len(body))})
		switch {
		case err == nil:
			d.known.uploadCompleted(d.Bucket, d.Prefix+upload.Path)
		case KindOf(err) == Missing: // as in classifyUpload
			return &Error{Op: opComplete, Kind: NoUpload, Err: responseOf(err)}
		case Expired(err):
		case KindOf(err) == Refused, notImplemented(err), responseOf(err).StatusCode == http.StatusForbidden:
			return untimed(ctx) // the request came in time, and the store may object only to its form
		}
		return err
	}, nil
}

func (d s3Destination) complete(ctx context.Context, upload Upload, parts []Part, crc uint64) error {
	err := d.capabilitiesOf(d.Bucket).part.withCRCFallback(func(withCRC bool) error {
		header, list := completion(parts, crc, withCRC)
		_, err := d.core.CompleteMultipartUpload(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID, list, minio.PutObjectOptions{UserMetadata: asMetadata(header)})
		return classifyUpload(opComplete, err)
	})
	if err == nil {
		d.known.uploadCompleted(d.Bucket, d.Prefix+upload.Path)
	}
	return err
}

// completion returns the headers and the list of parts that complete an upload.
func completion(parts []Part, crc uint64, withCRC bool) (http.Header, []minio.CompletePart) {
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
