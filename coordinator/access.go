package coordinator

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"chunkline/cluster"
	"chunkline/coordinator/api"
)

// Security says who may call a coordinator. With the zero value anyone may,
// and it listens on loopback only.
type Security struct {
	// TLS serves and makes all connections. A client certificate from its CA
	// counts as the token.
	TLS       *api.TLS
	Token     string
	ReadToken string
	// Insecure allows listening beyond loopback without a token or a CA.
	Insecure bool
}

func (s Security) guarded() bool { return s.Token != "" || s.TLS.HasCA() }

// Check says why a coordinator cannot listen on address like this, or returns nil.
func (s Security) Check(address net.Addr) error {
	tcp, _ := address.(*net.TCPAddr)
	switch {
	case s.TLS != nil && !s.TLS.HasCert():
		return errors.New("--tls-ca: a coordinator needs --tls-cert and --tls-key with it")
	case s.ReadToken != "" && !s.guarded():
		return errors.New("--read-token: protects nothing without --token or --tls-ca")
	case s.ReadToken != "" && s.ReadToken == s.Token:
		return errors.New("--read-token: is the same as the cluster token")
	case !s.guarded() && !s.Insecure && (tcp == nil || !tcp.IP.IsLoopback()):
		return fmt.Errorf("--listen: anyone who reaches %s could control the cluster: set --token-file or --tls-ca, or accept that with --insecure", address)
	}
	return nil
}

// access is what a route asks of its caller. Each level includes those before it.
type access int

const (
	accessOpen    access = iota
	accessRead           // the read token
	accessCluster        // the cluster token, or a client certificate
)

func certified(r *http.Request) bool { return r.TLS != nil && len(r.TLS.VerifiedChains) > 0 }

func (s Security) granted(r *http.Request) access {
	switch token := presented(r); {
	case !s.guarded() || inProcess(r) || certified(r) || matches(token, s.Token):
		return accessCluster
	case matches(token, s.ReadToken):
		return accessRead
	}
	return accessOpen
}

func presented(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// matches compares digests, so that the time tells nothing of the length either.
func matches(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return token != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// guard lets those through who have the access that is needed.
func (c *coordinator) guard(needed access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Frame-Options", "DENY")
		switch granted := c.Security.granted(r); {
		case needed > accessOpen && c.rebound(r):
			refuse(w, http.StatusForbidden, fmt.Errorf("a coordinator without a token does not answer to the name %q: use its address or its name in --peers, or set a token", r.Host))
		case granted >= needed:
			next.ServeHTTP(w, r)
		case granted == accessRead:
			refuse(w, http.StatusForbidden, errors.New("the read token can only read: give the cluster token"))
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="chunkline", charset="UTF-8"`)
			refuse(w, http.StatusUnauthorized, c.Security.challenge(r))
		}
	})
}

func (s Security) challenge(r *http.Request) error {
	switch {
	case presented(r) != "":
		return errors.New("the token is not this cluster's: check --token or --token-file")
	case s.Token == "":
		return errors.New("a client certificate from the cluster's CA is needed: give --tls-cert and --tls-key")
	}
	return errors.New("a token is needed: give --token or --token-file")
}

// rebound reports whether a request may come from a page whose own DNS name has
// been pointed at this node, which a browser takes for the same origin. Such a
// page has no token, and a certificate does not bear its name.
func (c *coordinator) rebound(r *http.Request) bool {
	host := hostname(r.Host)
	_, err := netip.ParseAddr(host)
	named := func(p cluster.Peer) bool { return hostname(p.Address) == host }
	switch {
	case c.Security.guarded() || r.TLS != nil:
		return false
	case err == nil || !strings.Contains(host, ".") || strings.HasSuffix(host, ".localhost"):
		return false // no stranger can register these
	case slices.ContainsFunc(c.Node.Peers, named):
		return false
	}
	// An open network may know the node by any name, so only what a browser
	// sends to change something is refused there.
	return !c.Security.Insecure || r.Header.Get("Origin") != ""
}

func hostname(address string) string { return strings.ToLower((&url.URL{Host: address}).Hostname()) }
