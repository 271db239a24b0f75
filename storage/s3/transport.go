package s3

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/storage/internal/remote"
)

// transport ends stalled requests, reads the store's clock off its answers, and has refused keys loaded again.
type transport struct {
	base  *http.Transport
	clock remote.Clock
	keys  *credentials.Credentials
}

func newTransport(ca []byte, keys *credentials.Credentials) *transport {
	return &transport{keys: keys, base: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSClientConfig:     &tls.Config{RootCAs: systemRootsWith(ca)},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     15 * time.Second, // shorter than the stores' own
		DisableCompression:  true,
	}}
}

// systemRootsWith keeps the system's CAs, since a private store may use a public token service.
func systemRootsWith(ca []byte) *x509.CertPool {
	if ca == nil {
		return nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(ca)
	return roots
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	limit := remote.StallTimeout
	if request.Method == http.MethodPost && request.URL.Query().Has("uploadId") || request.Header.Get(headerCopySource) != "" {
		limit = remote.CopyStallTimeout
	}
	asked := time.Now()
	response, err := remote.Send(t.base, request, limit)
	if err != nil {
		return nil, err
	}
	if err := t.receive(request, response, asked); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// receive checks a response, and samples the store's clock unless a gateway may have sent it.
func (t *transport) receive(request *http.Request, response *http.Response, asked time.Time) error {
	leaveClosingConnection(response)
	code, err := checkResponse(request, response)
	if err == nil {
		err = t.renewIfRefused(request, response.StatusCode, code)
	}
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return nil
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.Observe(date, asked, time.Now())
	}
	if request.Method == http.MethodGet && request.URL.Query().Has("uploads") {
		return deferDecoding(response)
	}
	return nil
}

// leaveClosingConnection keeps a connection from being used again if the store is about to close it. MinIO does so
// after a failed condition, without saying so, and a request that followed would have an unknown outcome.
// net/http drops a connection whose response is closed unread, and the status says all that the body would.
func leaveClosingConnection(response *http.Response) {
	if response.StatusCode == http.StatusPreconditionFailed && response.Header.Get("Server") == "MinIO" {
		response.Body.Close()
		response.Body = http.NoBody
	}
}

var errNotS3 = errors.New("the answer is not an S3 store's")

// checkResponse corrects two responses that minio-go would misread. A refusal
// that names no S3 error, as from a gateway that has lost its route, would pass
// for a missing segment or a forbidden path. An error sent with status 200
// would pass for a success, or for an empty listing. It returns the error's code.
func checkResponse(request *http.Request, response *http.Response) (code string, err error) {
	refusal := response.StatusCode >= http.StatusBadRequest && response.StatusCode <= http.StatusMethodNotAllowed
	readsObject := request.Method == http.MethodGet && (request.URL.RawQuery == "" || request.URL.Query().Has("versionId"))
	if request.Method == http.MethodHead || !refusal && (response.StatusCode != http.StatusOK || readsObject) {
		return "", nil
	}
	text, err := bufferBody(response)
	if err != nil {
		return "", err
	}
	var failure minio.ErrorResponse
	switch named := xml.Unmarshal(text, &failure) == nil && failure.Code != ""; {
	case refusal && !named:
		return "", fmt.Errorf("%w: %s", errNotS3, response.Status)
	case !refusal && named:
		response.StatusCode = http.StatusInternalServerError
	}
	return failure.Code, nil
}

// bufferBody returns a response's XML body, and leaves it to be read again.
func bufferBody(response *http.Response) ([]byte, error) {
	const limit = 16 << 20 // well over a page of the longest keys
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, limit))
	response.Body = io.NopCloser(bytes.NewReader(text))
	return text, err
}

// writeBuffer is how much of a large body goes in one write, which saves system
// calls. It lies outside the memory budget, so the many small bodies do without.
type writeBuffer [256 << 10]byte

const largeBody = 4 << 20

var writeBuffers = sync.Pool{New: func() any { return new(writeBuffer) }}

// conn is a connection to the store. Without TLS, net/http hands it a request's body.
type conn struct{ net.Conn }

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn{c}, nil
}

func (c conn) ReadFrom(body io.Reader) (int64, error) {
	if sized, ok := body.(*io.LimitedReader); !ok || sized.N < largeBody {
		return io.Copy(c.Conn, body)
	}
	buffer := writeBuffers.Get().(*writeBuffer)
	defer writeBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, buffer[:])
}
