package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
)

// S3Proxy stands before an S3 server. It keeps the Host header and the bytes of the path, so a
// request that was signed for the proxy's address is valid at the store. If the store cannot be
// reached, the client's connection is closed.
type S3Proxy struct {
	store     string // host and port
	listener  net.Listener
	server    *http.Server
	transport *http.Transport
	log       exchangeLog

	rule   atomic.Pointer[Rule]
	ruleMu sync.Mutex // held while a rule runs

	life    context.Context // ends with Close
	end     context.CancelFunc
	running sync.WaitGroup // the accept loop and every connection
}

// NewS3Proxy starts a proxy that passes everything to the store at an http:// endpoint.
func NewS3Proxy(endpoint string) (*S3Proxy, error) {
	store, err := url.Parse(endpoint)
	if err != nil || store.Scheme != "http" || store.Host == "" {
		return nil, fmt.Errorf("start S3 proxy: %q is not an http:// endpoint", endpoint)
	}
	listener, err := listen()
	if err != nil {
		return nil, fmt.Errorf("start S3 proxy: %w", err)
	}
	p := &S3Proxy{
		store:     store.Host,
		listener:  listener,
		transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64},
	}
	p.life, p.end = context.WithCancel(context.Background())
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve), ConnState: p.track}
	p.running.Go(func() { _ = p.server.Serve(listener) }) // returns when Close is called
	return p, nil
}

func (p *S3Proxy) track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		p.running.Add(1)
	case http.StateClosed:
		p.running.Done()
	}
}

// Endpoint is the URL to give to clients in place of the store's.
func (p *S3Proxy) Endpoint() string { return "http://" + p.listener.Addr().String() }

// SetRule replaces the rule for requests that arrive from now on. Nil passes everything.
// A rule may call it.
func (p *S3Proxy) SetRule(rule Rule) { p.rule.Store(&rule) }

// Close drops every connection and every held request, and waits for the proxy's goroutines.
func (p *S3Proxy) Close() {
	p.end()
	p.server.Close()
	p.running.Wait()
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
	p.log.add(entry)
	defer p.log.change(func() { entry.Done = true })

	call := call{proxy: p, w: w, r: r, action: action, entry: entry}
	if err := call.run(); err != nil {
		panic(http.ErrAbortHandler) // closes the connection, and is not logged
	}
}
