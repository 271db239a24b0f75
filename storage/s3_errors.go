package storage

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
)

var kindsByCode = map[string]Kind{
	"NoSuchKey":                  Missing,
	"InvalidRange":               Missing,
	"PreconditionFailed":         Changed,
	"ConditionalRequestConflict": Changed,
	"NoSuchUpload":               NoUpload,
	"InvalidPart":                BadPart,

	// These are about the connection, the account or the bucket. They would
	// hit every path alike, so they pause the work and fail no file.
	"NoSuchBucket":                      Unavailable,
	"InvalidAccessKeyId":                Unavailable,
	"XAdminUserNotFound":                Unavailable,
	"SignatureDoesNotMatch":             Unavailable,
	"AuthorizationHeaderMalformed":      Unavailable,
	"AuthorizationQueryParametersError": Unavailable,
	"ExpiredToken":                      Unavailable,
	"InvalidToken":                      Unavailable,
	"InvalidTokenId":                    Unavailable,
	"TokenRefreshRequired":              Unavailable,
	"AllAccessDisabled":                 Unavailable,
	"AccountProblem":                    Unavailable,
	"QuotaExceeded":                     Unavailable,
	"XMinioAdminBucketQuotaExceeded":    Unavailable,
	"XMinioStorageFull":                 Unavailable,
	"RequestTimeTooSkewed":              Unavailable,
	"RequestTimeout":                    Unavailable,
	"OperationAborted":                  Unavailable,
	"SlowDown":                          Unavailable,
	"SlowDownRead":                      Unavailable,
	"SlowDownWrite":                     Unavailable,
	"ServiceUnavailable":                Unavailable,

	// The request was damaged on its way.
	"InvalidDigest":               Unavailable,
	"BadDigest":                   Unavailable,
	"IncompleteBody":              Unavailable,
	"MalformedXML":                Unavailable,
	"XAmzContentChecksumMismatch": Unavailable,
	"XAmzContentSHA256Mismatch":   Unavailable,
}

// classify turns an error of the client into an *Error.
func classify(op string, err error) error {
	if err == nil {
		return nil
	}
	e := &Error{Op: op, Err: err}
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok {
		e.Kind, e.Err = kindOfResponse(answer), fmt.Errorf("%s: %w", answer.Code, answer)
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		e.Err = failure.Err // without the URL, which may be signed
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" || errors.Is(err, errNotS3) || errors.Is(err, errRenewal) {
		e.Kind = Unavailable
	}
	return e
}

// classifyUpload is classify for a request that names an upload. Ceph RGW
// answers NoSuchKey for one that is gone.
func classifyUpload(op string, err error) error {
	err = classify(op, err)
	if e, ok := errors.AsType[*Error](err); ok && e.Kind == Missing {
		e.Kind = NoUpload
	}
	return err
}

// beforeWrite returns the failure of a read that precedes a write. Whatever
// became of the read, the write has had no effect.
func beforeWrite(err error) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Kind == Unknown {
		return &Error{Op: e.Op, Kind: Unavailable, Err: e.Err}
	}
	return err
}

// rejectsOptions reports whether the store objects to the ObjectOptions, or to the
// state of their key. That would fail every path alike, so it counts as an outage.
func rejectsOptions(err error) bool {
	code := responseOf(err).Code
	return code == "InvalidStorageClass" || code == "NotImplemented" || strings.HasPrefix(code, "KMS.") || strings.HasPrefix(code, "kms:")
}

func kindOfResponse(answer minio.ErrorResponse) Kind {
	if kind, ok := kindsByCode[answer.Code]; ok {
		return kind
	}
	switch status := answer.StatusCode; {
	case rejectsOptions(answer):
		return Unavailable
	case status == http.StatusPreconditionFailed:
		return Changed
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status/100 == 3:
		return Unavailable
	case status/100 == 4:
		return Refused
	}
	// A 5xx may come from a gateway that has passed the request on.
	return Unknown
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
	return responseOf(err).StatusCode == http.StatusBadRequest && KindOf(err) == Refused
}

func notImplemented(err error) bool { return responseOf(err).Code == "NotImplemented" }
func failedCondition(err error) bool {
	return responseOf(err).StatusCode == http.StatusPreconditionFailed
}

func wrongChecksum(err error) bool {
	return slices.Contains([]string{"BadDigest", "InvalidDigest", "XAmzContentChecksumMismatch"}, responseOf(err).Code)
}
