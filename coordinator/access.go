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
	// Insecure allows listening beyond loopback without TLS, or without a token or a CA.
	Insecure bool
}

func (s Security) requiresAuth() bool { return s.Token != "" || s.TLS.HasCA() }

// Check says why a coordinator cannot listen on address like this, or returns nil.
func (s Security) Check(address net.Addr) error {
	tcp, _ := address.(*net.TCPAddr)
	exposed := !s.Insecure && (tcp == nil || !tcp.IP.IsLoopback())
	switch {
	case s.TLS != nil && !s.TLS.HasCert():
		return errors.New("--tls-ca: a coordinator needs --tls-cert and --tls-key with it")
	case s.ReadToken != "" && !s.requiresAuth():
		return errors.New("--read-token: protects nothing without --token or --tls-ca")
	case s.ReadToken != "" && s.ReadToken == s.Token:
		return errors.New("--read-token: is the same as the cluster token")
	case exposed && !s.requiresAuth():
		return fmt.Errorf("--listen: anyone who reaches %s could control the cluster: set --tls-cert and --tls-key with --token-file or --tls-ca, or accept that with --insecure", address)
	case exposed && s.TLS == nil:
		return fmt.Errorf("--listen: the token would reach %s in the clear: set --tls-cert and --tls-key, or accept that with --insecure", address)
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

func hasClientCert(r *http.Request) bool { return r.TLS != nil && len(r.TLS.VerifiedChains) > 0 }

func (s Security) granted(r *http.Request) access {
	switch token := tokenOf(r); {
	case !s.requiresAuth() || inProcess(r) || overSocket(r) || hasClientCert(r) || tokenMatches(token, s.Token):
		return accessCluster
	case tokenMatches(token, s.ReadToken):
		return accessRead
	}
	return accessOpen
}

func tokenOf(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// tokenMatches compares digests in constant time, so that timing does not reveal even the token's length.
func tokenMatches(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return token != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// authorize passes a request to next only if its caller has the access that is needed.
func (c *coordinator) authorize(needed access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Frame-Options", "DENY")
		switch granted := c.Security.granted(r); {
		case needed > accessOpen && c.mayBeDNSRebinding(r):
			writeError(w, r, api.Errorf(http.StatusForbidden, "a coordinator without a token does not answer to the name %q: use its address or its name in --peers, or set a token", r.Host))
		case granted >= needed:
			next.ServeHTTP(w, r)
		case granted == accessRead:
			writeError(w, r, api.Errorf(http.StatusForbidden, "the read token can only read: give the cluster token"))
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="chunkline", charset="UTF-8"`)
			if isBrowsing(r) {
				http.Error(w, c.Security.whyBrowserUnauthorized(r), http.StatusUnauthorized)
				return
			}
			writeError(w, r, api.Errorf(http.StatusUnauthorized, "%s", c.Security.whyUnauthorized(r)))
		}
	})
}

// isBrowsing reports whether a browser will show the answer to a person. Some HTTP
// libraries ask for HTML by default too, so the API's routes always answer in JSON.
func isBrowsing(r *http.Request) bool {
	return r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html")
}

func (s Security) whyBrowserUnauthorized(r *http.Request) string {
	const how = "Reload the page, and give the read token or the cluster token as the password, with any user name."
	switch {
	case s.Token == "" && s.ReadToken == "":
		return "This page needs a client certificate from the cluster's CA. Install one in the browser, and reload the page."
	case tokenOf(r) != "":
		return "That token is not this cluster's. " + how
	}
	return "This page needs a token. " + how
}

func (s Security) whyUnauthorized(r *http.Request) string {
	switch {
	case tokenOf(r) != "":
		return "the token is not this cluster's: check --token or --token-file"
	case s.Token == "":
		return "a client certificate from the cluster's CA is needed: give --tls-cert and --tls-key"
	}
	return "a token is needed: give --token or --token-file"
}

// mayBeDNSRebinding reports whether a request may come from a web page whose own DNS
// name has been pointed at this node, which a browser takes for the same origin. Such
// a page has no token and fails TLS, so only a node with neither is at risk.
func (c *coordinator) mayBeDNSRebinding(r *http.Request) bool {
	host := hostname(r.Host)
	_, err := netip.ParseAddr(host)
	named := func(p cluster.Peer) bool { return hostname(p.Address) == host }
	switch {
	case c.Security.requiresAuth() || r.TLS != nil:
		return false
	case err == nil || !strings.Contains(host, ".") || strings.HasSuffix(host, ".localhost"):
		return false // an attacker cannot register these names
	case slices.ContainsFunc(c.Node.Peers, named):
		return false
	}
	// An open network may know the node by any name, so only what a browser
	// sends to change something is refused there.
	return !c.Security.Insecure || r.Header.Get("Origin") != ""
}

func hostname(address string) string { return strings.ToLower((&url.URL{Host: address}).Hostname()) }
