package azure

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"chunkline/storage"
	"chunkline/storage/internal/remote"
)

// transport ends stalled requests, and reads the store's clock off its answers. It follows no redirect.
type transport struct {
	base  *http.Transport
	clock remote.Clock
}

func newTransport() *transport {
	return &transport{base: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     15 * time.Second, // shorter than the store's own
		DisableCompression:  true,
	}}
}

// options turn off the SDK's retries, since only the caller knows whether a write may be repeated.
func (t *transport) options() azcore.ClientOptions {
	return azcore.ClientOptions{Transport: t, Retry: policy.RetryOptions{MaxRetries: -1}}
}

func (t *transport) Do(request *http.Request) (*http.Response, error) {
	limit := remote.StallTimeout
	if request.Header["x-ms-copy-source"] != nil { //nolint:staticcheck // the SDK writes its headers in lower case
		limit = remote.CopyStallTimeout
	}
	asked := time.Now()
	response, err := remote.Send(t.base, request, limit)
	if err != nil {
		return nil, err
	}
	// An answer without a request id is a gateway's.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil && response.Header.Get("X-Ms-Request-Id") != "" {
		t.clock.Observe(date, asked, time.Now())
	}
	return response, nil
}

// body passes a stream to the SDK, which seeks in a body only to learn its size and to repeat a request.
type body struct {
	*remote.Body
	size  int64
	begun atomic.Bool
}

func newBody(content storage.Content) *body {
	return &body{Body: remote.NewBody(io.LimitReader(content.Reader, content.Size)), size: content.Size}
}

func (b *body) Read(p []byte) (int, error) {
	b.begun.Store(true)
	return b.Body.Read(p)
}

func (b *body) Seek(offset int64, whence int) (int64, error) {
	switch {
	case offset != 0 || b.begun.Load():
		return 0, errors.New("the request cannot be repeated")
	case whence == io.SeekEnd:
		return b.size, nil
	}
	return 0, nil
}

func (b *body) Close() error { return nil }
