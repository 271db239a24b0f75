// Package remote has what the back ends that speak HTTP have in common.
package remote

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// A request has no deadline, as a part may be gigabytes on a slow link. It
// fails when no byte has moved for one of these times.
const (
	StallTimeout     = time.Minute
	CopyStallTimeout = 15 * time.Minute // a store copies in silence
)

var errStalled = errors.New("the store stopped answering")

// Send makes a request, and ends it or the reading of its response once no byte has moved for limit.
func Send(through http.RoundTripper, request *http.Request, limit time.Duration) (*http.Response, error) {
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
	response, err := through.RoundTrip(request)
	if err != nil {
		done()
		return nil, err
	}
	response.Body = &watchedBody{ReadCloser: response.Body, moved: moved, closed: done}
	return response, nil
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

// Body is a request body that can be cut off from its source. net/http may
// go on reading a body after the call has returned, when the caller reuses the memory.
type Body struct {
	mu     sync.Mutex
	reader io.Reader // nil once it is detached
}

// NewBody returns a body that reads from source until Detach.
func NewBody(source io.Reader) *Body { return &Body{reader: source} }

func (b *Body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return 0, io.ErrClosedPipe
	}
	return b.reader.Read(p)
}

// Detach returns once the source is no longer read.
func (b *Body) Detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reader = nil
}

// HeaderValue returns value as it is if HTTP and request signing leave it
// alone, and otherwise as an RFC 2047 word, which is how S3 shows such values.
func HeaderValue(value string) string {
	plain := !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) &&
		strings.Join(strings.Fields(value), " ") == value && value != "" && !strings.Contains(value, "=?")
	if plain {
		return value
	}
	return "=?UTF-8?B?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?="
}
