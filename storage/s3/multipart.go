package s3

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
	"chunkline/storage/internal/remote"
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

func (s Store) CreateUpload(ctx context.Context, file storage.File) (id string, err error) {
	if err := file.CheckNames("create upload"); err != nil {
		return "", err
	}
	err = s.known.get().part.withCRCFallback(func(withCRC bool) (err error) {
		id, err = s.createUpload(ctx, file, withCRC)
		return err
	})
	return id, err
}

func (s Store) createUpload(ctx context.Context, file storage.File, withCRC bool) (string, error) {
	options := minio.PutObjectOptions{UserMetadata: asMetadata(s.options.publish(objectHeaders(file)))}
	if withCRC {
		options.UserMetadata[headerAlgorithm], options.UserMetadata[headerChecksumType] = "CRC64NVME", fullObject
	}
	id, err := s.core.NewMultipartUpload(ctx, s.Bucket, s.Prefix+file.Name(), options)
	return id, classify("create upload", err)
}

func (s Store) PutPart(ctx context.Context, upload storage.Upload, number int32, content storage.Content) (etag string, err error) {
	err = s.known.get().part.write(opPart, content, func(p payload) (err error) {
		etag, err = s.putCheckedPart(ctx, upload, number, p)
		return err
	})
	if content.Size == 0 && badRequest(err) {
		s.known.record(capabilities{emptyPart: refused})
		return "", &storage.Error{Op: opPart, Kind: storage.Unavailable, Err: fmt.Errorf("the store takes no empty part: %w", err)}
	}
	return etag, err
}

// putCheckedPart fails unless the part is known to have arrived whole.
func (s Store) putCheckedPart(ctx context.Context, upload storage.Upload, number int32, p payload) (string, error) {
	etag, err := s.putPart(ctx, upload, number, p)
	failure := func(err error) (string, error) {
		return "", &storage.Error{Op: opPart, Kind: storage.Unavailable, Err: err}
	}
	switch m := s.known.get(); {
	case err != nil, m.checksParts(), p.hasETag(etag), m.hidesDamage() && s.acceptUnsafe:
		return etag, err
	case m.hidesDamage():
		return failure(s.findings(nil).Refusal())
	case m.etags == honoured:
		return failure(errors.New("its ETag shows that it was damaged on its way"))
	}
	// Without a trial, the ETag may be that of damaged bytes or of encrypted ones. Sending the
	// part again with wrong checksums tells which, and needs no further permission.
	wrong := trialPayload("other bytes").like(p)
	switch etag, err := s.putPart(ctx, upload, number, wrong); {
	case wrongChecksum(err):
		s.known.record(capabilities{partCheck: honoured})
		return s.putPart(ctx, upload, number, p) // on Garage even a refused part displaces the earlier one
	case storage.KindOf(err) == storage.NoUpload:
		return "", err
	case err != nil:
		return failure(fmt.Errorf("testing the store's checksums: %s", err.Error())) // not wrapped, as it says nothing of the part
	case wrong.hasETag(etag):
		s.known.record(capabilities{etags: honoured})
	default:
		s.known.record(capabilities{etags: ignored})
	}
	return failure(errors.New("the store checks no checksum, and the part's ETag is not its MD5"))
}

func (s Store) putPart(ctx context.Context, upload storage.Upload, number int32, p payload) (string, error) {
	body := remote.NewBody(p.open())
	defer body.Detach()
	part, err := s.core.PutObjectPart(ctx, s.Bucket, s.Prefix+upload.Path, upload.ID, int(number), body, p.size,
		minio.PutObjectPartOptions{DisableContentSha256: true, Md5Base64: p.md5, CustomHeader: p.header()})
	if err == nil && part.ETag == "" {
		err = minio.ErrorResponse{Code: "NoETag", Message: "the answer names no part"}
	}
	return part.ETag, classifyUpload(opPart, err)
}

func (s Store) Parts(ctx context.Context, upload storage.Upload) ([]storage.Part, error) {
	var parts []storage.Part
	checked := s.known.get().checksParts()
	for marker := 0; ; {
		page, err := s.core.ListObjectParts(ctx, s.Bucket, s.Prefix+upload.Path, upload.ID, marker, pageSize)
		if err != nil {
			return nil, classifyUpload("list parts", err)
		}
		for _, p := range page.ObjectParts {
			part := storage.Part{Number: int32(p.PartNumber), ETag: strings.Trim(p.ETag, `"`)}
			if checked { // or the store may only repeat what it was told
				part.CRC = decodeCRC(p.ChecksumCRC64NVME)
			}
			parts = append(parts, part)
		}
		if len(parts) == 0 {
			return nil, s.checkOpen(ctx, upload)
		}
		if !page.IsTruncated || page.NextPartNumberMarker <= marker {
			return parts, nil
		}
		marker = page.NextPartNumberMarker
	}
}

func (s Store) Abort(ctx context.Context, upload storage.Upload) error {
	err := classifyUpload("abort upload", s.core.AbortMultipartUpload(ctx, s.Bucket, s.Prefix+upload.Path, upload.ID))
	if storage.KindOf(err) == storage.NoUpload {
		return nil
	}
	return err
}
