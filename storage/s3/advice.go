package s3

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"

	"chunkline/storage"
)

// adviceOn says how to fix the cause of a failed request.
func adviceOn(err error) string {
	advice, _ := diagnose(err)
	return advice
}

// diagnose also reports whether only other settings can fix the failure.
func diagnose(err error) (advice string, permanent bool) {
	switch responseOf(err).Code {
	case "NoSuchBucket":
		return "create the bucket, or correct --dest and --staging", true
	case "InvalidAccessKeyId", "XAdminUserNotFound":
		return "check AWS_ACCESS_KEY_ID or AWS_PROFILE, and that --s3-endpoint names the store that issued the key", true
	case "SignatureDoesNotMatch":
		return "check AWS_SECRET_ACCESS_KEY or the profile's secret key", true
	case "ExpiredToken", "InvalidToken", "InvalidTokenId":
		return "renew AWS_SESSION_TOKEN with its keys, or use a role, which renews itself", true
	case "AuthorizationHeaderMalformed", "PermanentRedirect":
		return "set AWS_REGION to the bucket's region", true
	case "RequestTimeTooSkewed":
		return "set the clocks of this machine and the store by NTP", false
	}
	_, network := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, errOptions):
		return "check --s3-storage-class, --s3-sse and --s3-sse-kms-key, and that these credentials may write and use that key", true
	case errors.Is(err, errRequesterPays):
		return "use credentials of the account that owns the bucket, such as a role there, or turn Requester Pays off", true
	case errors.Is(err, storage.ErrUnsafe):
		return unsafeAdvice, true
	case errors.Is(err, errMangled):
		return otherStore, true
	case errors.Is(err, errLocked):
		return "accept that small files take more requests, or use a bucket without a default retention", true
	case errors.Is(err, errRenewal):
		return "fix the source of the credentials", false
	case storage.Denied(err):
		return "grant these credentials the S3 permissions in docs/guide/security.md", true
	case storage.KindOf(err) == storage.Refused:
		return "check --s3-endpoint, --dest and --staging", true
	case errors.As(err, new(x509.HostnameError)):
		return "give --s3-endpoint a name that the store's certificate has", true
	case errors.As(err, new(x509.CertificateInvalidError)):
		return "renew the store's certificate, or set this machine's clock", true
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "give the certificate of the store's CA in --s3-ca or AWS_CA_BUNDLE", true
	case errors.Is(err, http.ErrSchemeMismatch) || errors.As(err, new(tls.RecordHeaderError)):
		return "the store speaks no TLS there: begin --s3-endpoint with http://", true
	case errors.Is(err, errNotS3):
		return "check that --s3-endpoint has the scheme and port of the S3 API", false
	case network || errors.Is(err, context.DeadlineExceeded):
		return "check --s3-endpoint, and that the store is running", false
	}
	return "check --s3-endpoint, and the store's own log", false
}

const (
	otherStore   = "upgrade the store or use another, and have any proxy before it pass requests unchanged"
	unsafeAdvice = "upgrade the store or use another, have any proxy before it pass requests unchanged, or accept the risk with --s3-accept-unsafe"
)
