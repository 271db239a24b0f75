package azure

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

func (s Store) Close() { s.transport.base.CloseIdleConnections() }

// StayOnLoopback makes s trust roots, reach every name under .localhost at 127.0.0.1, and refuse to dial anything else.
func (s Store) StayOnLoopback(roots *x509.CertPool) {
	base := s.transport.base
	base.Proxy, base.TLSClientConfig = nil, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(address)
		if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && !strings.HasSuffix(host, ".localhost") {
			return nil, fmt.Errorf("the test may not dial %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
	}
}

// Rewrite passes the store's answers through change. It may be called once.
func (s Store) Rewrite(change func(*http.Request, *http.Response)) {
	s.transport.base.RegisterProtocol("http", rewriter{s.transport.base.Clone(), change})
}

type rewriter struct {
	base   *http.Transport
	change func(*http.Request, *http.Response)
}

func (r rewriter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.base.RoundTrip(request)
	if err == nil {
		r.change(request, response)
	}
	return response, err
}

func (s Store) Address() string { return s.blobs.URL() }
