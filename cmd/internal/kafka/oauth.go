package kafka

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

const (
	tokenTimeout = 10 * time.Second
	// tokenBackoff keeps an endpoint that fails from being asked for every connection.
	tokenBackoff = time.Second
)

var extensionName = regexp.MustCompile(`^[A-Za-z]+$`) // RFC 7628

// oauthLogin trusts the brokers' CAs for the token endpoint too, beside the system's, unless the endpoint has CAs of its own.
func oauthLogin(l Login, cas []*x509.Certificate) (sasl.Mechanism, error) {
	endpoint, err := url.Parse(l.TokenURL)
	if err != nil || endpoint.Host == "" || endpoint.User != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("--sasl-oauth-token-url: OAUTHBEARER needs it, or sasl.oauthbearer.token.endpoint.url, in the form https://HOST/PATH")
	}
	for name := range l.Extensions {
		if !extensionName.MatchString(name) || name == "auth" {
			return nil, errors.New(`--sasl-oauth-extension: a name has only letters, and is not "auth"`)
		}
	}
	config := l.endpointTLS.config()
	if config.RootCAs == nil {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		for _, ca := range cas {
			config.RootCAs.AddCert(ca)
		}
	}
	source := &tokenSource{login: l, styles: l.authStyles(), host: endpoint.Host, client: &http.Client{
		Timeout:   tokenTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true},
		// A redirect would take the secret to a place that nobody named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := source.get(ctx)
		return oauth.Auth{Token: token, Extensions: l.Extensions}, err
	}), nil
}

// tokenSource shares one token among all connections. It fetches another when
// four fifths of its life have passed, and while that fails gives the one that
// it has for as long as it lasts.
type tokenSource struct {
	login  Login
	host   string
	client *http.Client

	mu          sync.Mutex
	token       string
	styles      []authStyle // in the order in which to try them
	failure     error       // of the latest fetch
	due, expiry time.Time
}

func (s *tokenSource) get(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// These times are the wall clock's, which runs on while the machine sleeps.
	now := func() time.Time { return time.Now().Round(0) }
	if now().After(s.due) {
		switch answer, failure := s.fetch(ctx); {
		case ctx.Err() != nil:
			return "", ctx.Err() // one client was closed, which says nothing to the others
		case failure != nil:
			s.failure, s.due = failure, now().Add(tokenBackoff)
		default:
			life := answer.lifetime()
			s.token, s.failure, s.due, s.expiry = answer.AccessToken, nil, now().Add(life/5*4), now().Add(life)
		}
	}
	if s.failure != nil && now().After(s.expiry) {
		return "", s.failure
	}
	return s.token, nil
}
