package storage

import (
	"context"
	"errors"
	"fmt"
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

const opPart = "upload part"

// withCRCFallback makes a request that opens or completes an upload. If the store is
// untried and rejects the CRC, the parts' Content-MD5 is all that it can check.
func (c checksums) withCRCFallback(request func(withCRC bool) error) error {
	err := request(!c.omitCRC)
	if !c.tried && unsupported(err) {
		return request(false)
	}
	return err
}

func (d s3Destination) CreateUpload(ctx context.Context, file File) (id string, err error) {
	err = d.capabilitiesOf(d.Bucket).part.withCRCFallback(func(withCRC bool) (err error) {
		id, err = d.createUpload(ctx, file, withCRC)
		return err
	})
	return id, err
}

func (d s3Destination) createUpload(ctx context.Context, file File, withCRC bool) (string, error) {
	options := minio.PutObjectOptions{UserMetadata: asMetadata(d.options.publish(file.headers()))}
	if withCRC {
		options.UserMetadata[headerAlgorithm], options.UserMetadata[headerChecksumType] = "CRC64NVME", fullObject
	}
	id, err := d.core.NewMultipartUpload(ctx, d.Bucket, d.Prefix+file.Path, options)
	return id, classify("create upload", err)
}

func (d s3Destination) PutPart(ctx context.Context, upload Upload, number int32, content Content) (etag string, err error) {
	err = d.capabilitiesOf(d.Bucket).part.write(opPart, content, func(p payload) (err error) {
		etag, err = d.putCheckedPart(ctx, upload, number, p)
		return err
	})
	switch {
	case content.Size == 0 && badRequest(err):
		d.recordCapabilities(d.Bucket, capabilities{emptyPart: refused})
		return "", &Error{Op: opPart, Kind: Unavailable, Err: fmt.Errorf("the store takes no empty part: %w", err)}
	case err != nil:
		return "", err
	}
	return etag, nil
}

// putCheckedPart fails unless the part is known to have arrived whole.
func (d s3Destination) putCheckedPart(ctx context.Context, upload Upload, number int32, p payload) (string, error) {
	etag, err := d.putPart(ctx, upload, number, p)
	failure := func(err error) (string, error) { return "", &Error{Op: opPart, Kind: Unavailable, Err: err} }
	switch m := d.capabilitiesOf(d.Bucket); {
	case err != nil, m.checksParts(), p.hasETag(etag), m.hidesDamage() && d.acceptUnsafe:
		return etag, err
	case m.hidesDamage():
		refusal, _ := Findings{dest: m}.Refusals()
		return failure(refusal)
	case m.etags == honoured:
		return failure(errors.New("its ETag shows that it was damaged on its way"))
	}
	// Without a trial, the ETag may be that of damaged bytes or of encrypted ones. Sending the
	// part again with wrong checksums tells which, and needs no further permission.
	wrong := trialPayload("other bytes").like(p)
	switch etag, err := d.putPart(ctx, upload, number, wrong); {
	case wrongChecksum(err):
		d.recordCapabilities(d.Bucket, capabilities{partCheck: honoured})
		return d.putPart(ctx, upload, number, p) // on Garage even a refused part displaces the earlier one
	case KindOf(err) == NoUpload:
		return "", err
	case err != nil:
		return failure(fmt.Errorf("testing the store's checksums: %s", err.Error())) // not wrapped, as it says nothing of the part
	case wrong.hasETag(etag):
		d.recordCapabilities(d.Bucket, capabilities{etags: honoured})
	default:
		d.recordCapabilities(d.Bucket, capabilities{etags: ignored})
	}
	return failure(errors.New("the store checks no checksum, and the part's ETag is not its MD5"))
}

func (d s3Destination) putPart(ctx context.Context, upload Upload, number int32, p payload) (string, error) {
	body := &detachableReader{reader: p.open()}
	defer body.detach()
	part, err := d.core.PutObjectPart(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID, int(number), body, p.size,
		minio.PutObjectPartOptions{DisableContentSha256: true, Md5Base64: p.md5, CustomHeader: p.header()})
	if err == nil && part.ETag == "" {
		err = minio.ErrorResponse{Code: "NoETag", Message: "the answer names no part"}
	}
	return part.ETag, classifyUpload(opPart, err)
}

func (d s3Destination) Parts(ctx context.Context, upload Upload) ([]Part, error) {
	var parts []Part
	checked := d.capabilitiesOf(d.Bucket).checksParts()
	for marker := 0; ; {
		page, err := d.core.ListObjectParts(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID, marker, pageSize)
		if err != nil {
			return nil, classifyUpload("list parts", err)
		}
		for _, p := range page.ObjectParts {
			part := Part{Number: int32(p.PartNumber), ETag: strings.Trim(p.ETag, `"`)}
			if checked { // or the store may only repeat what it was told
				part.CRC = decodeCRC(p.ChecksumCRC64NVME)
			}
			parts = append(parts, part)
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

func (d s3Destination) Abort(ctx context.Context, upload Upload) error {
	err := classifyUpload("abort upload", d.core.AbortMultipartUpload(ctx, d.Bucket, d.Prefix+upload.Path, upload.ID))
	if KindOf(err) == NoUpload {
		return nil
	}
	return err
}
