package storage

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// A request has no deadline, as a part may be gigabytes on a slow link. It
// fails when no byte has moved for this long.
const (
	stallLimit         = time.Minute
	completeStallLimit = 15 * time.Minute // some stores copy the parts, in silence
)

var errStalled = errors.New("the store stopped answering")

// transport ends stalled requests, and reads the store's clock off its answers.
type transport struct {
	base  *http.Transport
	clock storeClock
}

func newTransport(roots *x509.CertPool) *transport {
	return &transport{base: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     15 * time.Second, // shorter than the stores' own
		DisableCompression:  true,
	}}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	limit := stallLimit
	if request.Method == http.MethodPost && request.URL.Query().Has("uploadId") {
		limit = completeStallLimit
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(limit, func() { cancel(errStalled) })
	moved := func() { timer.Reset(limit) }
	done := func() {
		timer.Stop()
		cancel(nil)
	}

	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &watchedBody{ReadCloser: request.Body, moved: moved, closed: func() {}}
	}
	asked := time.Now()
	response, err := t.base.RoundTrip(request)
	if err != nil {
		done()
		return nil, err
	}
	response.Body = &watchedBody{ReadCloser: response.Body, moved: moved, closed: done}
	if err := t.receive(request, response, asked); err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

// receive learns from an answer, unless that is not the store's.
func (t *transport) receive(request *http.Request, response *http.Response, asked time.Time) error {
	if err := checkAnswer(request, response); err != nil {
		return err
	}
	if response.StatusCode >= http.StatusInternalServerError { // perhaps a gateway's, too
		return nil
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.read(date, asked, time.Now())
	}
	if request.Method == http.MethodGet && request.URL.Query().Has("uploads") {
		return deferDecoding(response)
	}
	return nil
}

type watchedBody struct {
	io.ReadCloser
	moved, closed func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	defer b.moved()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}

// loan lends a reader to net/http, which may go on reading a request's body
// after the call has returned.
type loan struct {
	mu     sync.Mutex
	reader io.Reader // nil once it is taken back
}

func lend(r io.Reader) *loan { return &loan{reader: r} }

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reader == nil {
		return 0, io.ErrClosedPipe
	}
	return l.reader.Read(p)
}

func (l *loan) takeBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reader = nil
}
