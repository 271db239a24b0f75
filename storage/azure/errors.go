package azure

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"chunkline/source/chunk"
	"chunkline/storage"
)

const (
	codeNoPermission = "AuthorizationPermissionMismatch"
	codeBadList      = "InvalidBlockList"
	codeNoSource     = "CannotVerifyCopySource"
	codeWrongCRC     = "Crc64Mismatch"
)

var kindsByCode = map[string]storage.Kind{
	"BlobNotFound":          storage.Missing,
	"InvalidRange":          storage.Missing,
	"ConditionNotMet":       storage.Changed,
	"SourceConditionNotMet": storage.Changed,
	"BlobAlreadyExists":     storage.Changed,
	codeBadList:             storage.BadPart,
	codeNoPermission:        storage.Refused,
	codeNoSource:            storage.Refused,

	// These would hit every path alike, so they pause the work and fail no file.
	"ContainerNotFound":         storage.Unavailable,
	"ContainerBeingDeleted":     storage.Unavailable,
	"ContainerDisabled":         storage.Unavailable,
	"ResourceNotFound":          storage.Unavailable,
	"AccountRequiresHttps":      storage.Unavailable,
	"InvalidAuthenticationInfo": storage.Unavailable,
	"ServerBusy":                storage.Unavailable,

	// The request was damaged on its way.
	codeWrongCRC:         storage.Unavailable,
	"InvalidXmlDocument": storage.Unavailable,
	"InvalidBlockId":     storage.Unavailable,
}

// answer is the store's refusal. Unlike the SDK's error it is one line, and has no URL.
type answer struct {
	status        int
	code, message string
	date          time.Time
}

func (a answer) Error() string {
	if a.code == "" {
		return fmt.Sprintf("the answer is not Azure's: %d %s", a.status, http.StatusText(a.status))
	}
	return chunk.Shorten(a.code, 64) + ": " + cmp.Or(a.message, http.StatusText(a.status))
}

func (a answer) Is(target error) bool {
	return target == fs.ErrPermission && a.code == codeNoPermission
}

func (a answer) kind() storage.Kind {
	if kind, ok := kindsByCode[a.code]; ok {
		return kind
	}
	switch status := a.status; {
	case status < 300, status >= 500: // a 5xx may come from a gateway that has passed the request on
		return storage.Unknown
	case a.code == "", status < 400, a.unauthorized(), status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return storage.Unavailable
	}
	return storage.Refused
}

// unauthorized reports whether the store objects to the credentials, or to where they come from.
func (a answer) unauthorized() bool {
	return a.status == http.StatusUnauthorized || a.status == http.StatusForbidden
}

// answerOf returns the store's answer in a classified error, or the zero value if there is none.
func answerOf(err error) answer {
	a, _ := errors.AsType[answer](err)
	return a
}

// classify turns an error of the SDK into an *Error.
func classify(op string, err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*azcore.ResponseError](err); ok {
		var body struct{ Message string }
		text, _ := runtime.Payload(failure.RawResponse) // the code says enough without it
		_ = xml.Unmarshal(text, &body)
		message, _, _ := strings.Cut(body.Message, "\n")
		a := answer{status: failure.StatusCode, code: failure.ErrorCode, message: chunk.Shorten(message, 300)}
		if a.date, _ = http.ParseTime(failure.RawResponse.Header.Get("Date")); a.code == "InvalidBlobOrBlock" {
			a.message = "another program has left blocks on this name; write or delete the blob, or wait a week for Azure to discard them"
		}
		return &storage.Error{Op: op, Kind: a.kind(), Err: a}
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" || errors.Is(err, errNoToken) {
		return &storage.Error{Op: op, Kind: storage.Unavailable, Err: err}
	}
	return &storage.Error{Op: op, Err: err}
}

// harmless is classify for a request that cannot have changed what is at a path, whatever became of it.
func harmless(op string, err error) error {
	err = classify(op, err)
	if e, ok := errors.AsType[*storage.Error](err); ok && e.Kind == storage.Unknown {
		e.Kind = storage.Unavailable
	}
	return err
}

func missing(err error) bool { return storage.KindOf(err) == storage.Missing }

const (
	grantAdvice = "give the identity the role Storage Blob Data Contributor, or the SAS token the permissions rcwdl"
	proxyAdvice = "have any proxy before the store pass requests unchanged, and use Azure itself or a current Azurite"
)

// diagnose says how to fix the cause of a failed request, and whether only other settings can.
func diagnose(err error) (advice string, permanent bool) {
	_, network := errors.AsType[net.Error](err)
	switch a := answerOf(err); {
	case a.code == "ContainerNotFound":
		return "create the container, or correct --dest and --staging", true
	case a.code == "AccountRequiresHttps":
		return "begin the endpoint with https://", true
	case storage.Denied(err):
		return grantAdvice, true
	case a.code != "" && a.unauthorized():
		return "check the account's name, its key or the SAS token and its expiry, this machine's clock, and that the account's firewall admits this machine", true
	case errors.Is(err, errNoToken):
		return "set " + envConnectionString + ", " + envKey + " or " + envSAS + ", or give this machine or pod an identity", false
	case a.code != "" && a.status < 500 && a.status != http.StatusTooManyRequests && a.status != http.StatusRequestTimeout:
		return "check the account and its endpoint, --dest and --staging", true
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "check the endpoint's name, and add its CA to the system's certificates", true
	case errors.As(err, new(tls.RecordHeaderError)):
		return "the store speaks no TLS there: begin the endpoint with http://", true
	case network || errors.Is(err, context.DeadlineExceeded):
		return "check the account's name and endpoint, and that this machine can reach it", false
	}
	return "check that the endpoint is that of the account's blob service", false
}

func adviceOn(err error) string {
	advice, _ := diagnose(err)
	return advice
}
