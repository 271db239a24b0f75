package storage

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
)

// minio-go's Core calls ignore their checksum option, so the checksum headers
// travel as "user metadata", which passes X-Amz- names through.
const (
	headerAlgorithm    = "X-Amz-Checksum-Algorithm"
	headerChecksumType = "X-Amz-Checksum-Type"
	fullObject         = "FULL_OBJECT"
	pageSize           = 1000
)

func (d s3Destination) CreateUpload(ctx context.Context, file File) (string, error) {
	options := minio.PutObjectOptions{UserMetadata: asMetadata(d.options.publish(file.headers()))}
	options.UserMetadata[headerAlgorithm], options.UserMetadata[headerChecksumType] = "CRC64NVME", fullObject
	id, err := d.core.NewMultipartUpload(ctx, d.Bucket, d.Prefix+file.Path, options)
	return id, classify("create upload", err)
}

func (d s3Destination) PutPart(ctx context.Context, upload Upload, number int32, content Content) (string, error) {
	if err := d.meet(ctx); err != nil {
		return "", err
	}
	body := lend(content)
	defer body.takeBack()
	part, err := d.core.PutObjectPart(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID, int(number), body, content.Size,
		minio.PutObjectPartOptions{DisableContentSha256: true, CustomHeader: http.Header{headerCRC: {encodeCRC(content.CRC)}}})
	if err == nil && part.ETag == "" {
		err = minio.ErrorResponse{Code: "NoETag", Message: "the answer names no part"}
	}
	return part.ETag, classify("upload part", err)
}

func (d s3Destination) Parts(ctx context.Context, upload Upload) ([]Part, error) {
	var parts []Part
	for marker := 0; ; {
		page, err := d.core.ListObjectParts(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID, marker, pageSize)
		if err != nil {
			return nil, classify("list parts", err)
		}
		for _, p := range page.ObjectParts {
			parts = append(parts, Part{Number: int32(p.PartNumber), ETag: strings.Trim(p.ETag, `"`), CRC: decodeCRC(p.ChecksumCRC64NVME)})
		}
		if len(parts) == 0 {
			return nil, d.checkOpen(ctx, upload)
		}
		if !page.IsTruncated || page.NextPartNumberMarker <= marker {
			return parts, nil
		}
		marker = page.NextPartNumberMarker
	}
}

// checkOpen tells an empty upload from one that is gone, which some stores list alike.
func (d s3Destination) checkOpen(ctx context.Context, upload Upload) error {
	open, err := d.Uploads(ctx, upload.Path)
	if err == nil && !slices.Contains(open, upload) {
		return &Error{Op: "list parts", Kind: NoUpload, Err: errors.New("the upload is not open")}
	}
	return err
}

func (d s3Destination) Complete(ctx context.Context, upload Upload, parts []Part, crc uint64) error {
	if err := d.meet(ctx); err != nil {
		return err
	}
	if d.transport.seaweedFS.Load() {
		if err := d.checkParts(ctx, upload, parts); err != nil {
			return err
		}
	}
	list := make([]minio.CompletePart, len(parts))
	for i, p := range parts {
		list[i] = minio.CompletePart{PartNumber: int(p.Number), ETag: p.ETag}
		if p.CRC != nil {
			list[i].ChecksumCRC64NVME = encodeCRC(*p.CRC)
		}
	}
	_, err := d.core.CompleteMultipartUpload(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID, list, minio.PutObjectOptions{
		UserMetadata: map[string]string{headerCRC: encodeCRC(crc), headerChecksumType: fullObject},
	})
	return classify("complete upload", err)
}

func (d s3Destination) Abort(ctx context.Context, upload Upload) error {
	err := classify("abort upload", d.core.AbortMultipartUpload(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID))
	if KindOf(err) == NoUpload {
		return nil
	}
	return err
}

func (d s3Destination) Uploads(ctx context.Context, path string) ([]Upload, error) {
	var uploads []Upload
	for keyMarker, idMarker := "", ""; ; {
		page, err := d.core.ListMultipartUploads(ctx, d.Bucket, d.Prefix+path, keyMarker, idMarker, "", pageSize)
		if err != nil {
			return nil, classify("list uploads", err)
		}
		for _, u := range page.Uploads {
			if found, ok := strings.CutPrefix(u.Key, d.Prefix); ok && (path == "" || found == path) {
				uploads = append(uploads, Upload{Path: found, ID: u.UploadID})
			}
		}
		if !page.IsTruncated || page.NextKeyMarker == keyMarker && page.NextUploadIDMarker == idMarker {
			return uploads, nil
		}
		keyMarker, idMarker = page.NextKeyMarker, page.NextUploadIDMarker
	}
}
