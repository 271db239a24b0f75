package faults

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
)

// S3Proxy stands before an S3 server or Azurite. It keeps the Host header and the bytes of the path, so a
// request that was signed for the proxy's address is valid at the store. If the store cannot be
// reached, the client's connection is closed.
type S3Proxy struct {
	store     string // host and port
	server    *httptest.Server
	transport *http.Transport
	log       exchangeLog

	rule   atomic.Pointer[Rule]
	ruleMu sync.Mutex // held while a rule runs

	life context.Context // ends with Close
	end  context.CancelFunc
}

// NewS3Proxy starts a proxy that passes everything to the store at an http:// endpoint.
func NewS3Proxy(endpoint string) (*S3Proxy, error) {
	store, err := url.Parse(endpoint)
	if err != nil || store.Scheme != "http" || store.Host == "" {
		return nil, fmt.Errorf("start S3 proxy: %q is not an http:// endpoint", endpoint)
	}
	p := &S3Proxy{store: store.Host, transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}}
	p.life, p.end = context.WithCancel(context.Background())
	p.server = httptest.NewServer(http.HandlerFunc(p.serve))
	return p, nil
}

// Endpoint is the URL to give to clients in place of the store's.
func (p *S3Proxy) Endpoint() string { return p.server.URL }

// SetRule replaces the rule for requests that arrive from now on. Nil passes everything.
// A rule may call it.
func (p *S3Proxy) SetRule(rule Rule) { p.rule.Store(&rule) }

// Close drops every connection and every held request, and waits for the proxy's goroutines.
func (p *S3Proxy) Close() {
	p.end()
	p.server.Config.Close() // drops the connections, which the next call only waits for
	p.server.Close()
	p.transport.CloseIdleConnections()
}

func (p *S3Proxy) decide(request Request) Action {
	p.ruleMu.Lock()
	defer p.ruleMu.Unlock()
	if rule := p.rule.Load(); rule != nil && *rule != nil {
		return (*rule)(request)
	}
	return Pass()
}

func (p *S3Proxy) serve(w http.ResponseWriter, r *http.Request) {
	request := classify(r)
	action := p.decide(request)
	entry := &Exchange{Request: request, Fault: action.fault}
	p.log.change(func() { p.log.exchanges = append(p.log.exchanges, entry) })
	defer p.log.change(func() { entry.Done = true })

	call := call{proxy: p, w: w, r: r, action: action, entry: entry}
	if err := call.run(); err != nil {
		panic(http.ErrAbortHandler) // closes the connection, and is not logged
	}
}
