package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"chunkline/storage"
)

var kindsByCode = map[string]storage.Kind{
	"NoSuchKey":                  storage.Missing,
	"InvalidRange":               storage.Missing,
	"PreconditionFailed":         storage.Changed,
	"ConditionalRequestConflict": storage.Changed,
	"NoSuchUpload":               storage.NoUpload,
	"InvalidPart":                storage.BadPart,

	// These are about the connection, the account or the bucket. Like refusedKeys
	// they would hit every path alike, so they pause the work and fail no file.
	"NoSuchBucket":                      storage.Unavailable,
	"AuthorizationHeaderMalformed":      storage.Unavailable,
	"AuthorizationQueryParametersError": storage.Unavailable,
	"AllAccessDisabled":                 storage.Unavailable,
	"AccountProblem":                    storage.Unavailable,
	"QuotaExceeded":                     storage.Unavailable,
	"XMinioAdminBucketQuotaExceeded":    storage.Unavailable,
	"XMinioStorageFull":                 storage.Unavailable,
	"RequestTimeTooSkewed":              storage.Unavailable,
	"RequestTimeout":                    storage.Unavailable,
	"OperationAborted":                  storage.Unavailable,
	"SlowDown":                          storage.Unavailable,
	"SlowDownRead":                      storage.Unavailable,
	"SlowDownWrite":                     storage.Unavailable,
	"ServiceUnavailable":                storage.Unavailable,

	// The request was damaged on its way.
	"InvalidDigest":               storage.Unavailable,
	"BadDigest":                   storage.Unavailable,
	"IncompleteBody":              storage.Unavailable,
	"MalformedXML":                storage.Unavailable,
	"XAmzContentChecksumMismatch": storage.Unavailable,
	"XAmzContentSHA256Mismatch":   storage.Unavailable,
}

// forbidden is an answer with status 403, which counts as a lack of permission if its kind is Refused.
type forbidden struct{ error }

func (e forbidden) Unwrap() []error { return []error{e.error, fs.ErrPermission} }

// refusedKeys are the codes with which a store objects to the credentials themselves.
var refusedKeys = []string{"InvalidAccessKeyId", "XAdminUserNotFound", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired"}

// classify turns an error of the client into an *Error.
func classify(op string, err error) error {
	if err == nil {
		return nil
	}
	e := &storage.Error{Op: op, Err: err}
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		e.Kind, e.Err = kindOfResponse(answer), fmt.Errorf("%s: %w", answer.Code, answer)
		if answer.StatusCode == http.StatusForbidden {
			e.Err = forbidden{e.Err}
		}
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		e.Err = failure.Err // without the URL, which may be signed
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" || errors.Is(err, errNotS3) || errors.Is(err, errRenewal) || errors.Is(err, errRotated) {
		e.Kind = storage.Unavailable
	}
	return e
}

// classifyUpload is classify for a request that names an upload. Ceph RGW
// answers NoSuchKey for one that is gone.
func classifyUpload(op string, err error) error {
	err = classify(op, err)
	if e, ok := errors.AsType[*storage.Error](err); ok && e.Kind == storage.Missing {
		e.Kind = storage.NoUpload
	}
	return err
}

// beforeWrite returns the failure of a read that precedes a write. Whatever
// became of the read, the write has had no effect.
func beforeWrite(err error) error {
	if e, ok := errors.AsType[*storage.Error](err); ok && e.Kind == storage.Unknown {
		return &storage.Error{Op: e.Op, Kind: storage.Unavailable, Err: e.Err}
	}
	return err
}

// rejectsOptions reports whether the store objects to the ObjectOptions, or to the
// state of their key. That would fail every path alike, so it counts as an outage.
func rejectsOptions(err error) bool {
	code := responseOf(err).Code
	return code == "InvalidStorageClass" || code == "NotImplemented" || strings.HasPrefix(code, "KMS.") || strings.HasPrefix(code, "kms:")
}

func kindOfResponse(answer minio.ErrorResponse) storage.Kind {
	if kind, ok := kindsByCode[answer.Code]; ok {
		return kind
	}
	switch status := answer.StatusCode; {
	case rejectsOptions(answer), slices.Contains(refusedKeys, answer.Code):
		return storage.Unavailable
	case status == http.StatusPreconditionFailed:
		return storage.Changed
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status/100 == 3:
		return storage.Unavailable
	case status/100 == 4:
		return storage.Refused
	}
	// A 5xx may come from a gateway that has passed the request on.
	return storage.Unknown
}

// responseOf returns the store's error response in err, or the zero value if there is none.
func responseOf(err error) minio.ErrorResponse {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return response
}

// unsupported reports whether the store does not take such a request at all.
func unsupported(err error) bool { return badRequest(err) || notImplemented(err) }

// badRequest reports whether the store objects to a request's headers.
func badRequest(err error) bool {
	return responseOf(err).StatusCode == http.StatusBadRequest && storage.KindOf(err) == storage.Refused
}

func notImplemented(err error) bool { return responseOf(err).Code == "NotImplemented" }
func failedCondition(err error) bool {
	return responseOf(err).StatusCode == http.StatusPreconditionFailed
}

func wrongChecksum(err error) bool {
	return slices.Contains([]string{"BadDigest", "InvalidDigest", "XAmzContentChecksumMismatch"}, responseOf(err).Code)
}
