package kafkaclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	tokenTimeout = 10 * time.Second
	// tokenBackoff keeps an endpoint that fails from being asked for every connection.
	tokenBackoff = time.Second
	// unknownLifetime is assumed of a token that comes without expires_in.
	unknownLifetime = 10 * time.Second
)

var (
	extensionName = regexp.MustCompile(`^[A-Za-z]+$`) // RFC 7628
	oauthCode     = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access|server|temporarily)_[a-z_]+$`)
)

// oauthLogin trusts the brokers' CAs for the token endpoint too, beside the system's.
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
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, ca := range cas {
		roots.AddCert(ca)
	}
	source := &tokenSource{login: l, host: endpoint.Host, client: &http.Client{
		Timeout:   tokenTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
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
// it has for as long as it lasts, which oauth2.ReuseTokenSource would not.
type tokenSource struct {
	login  Login
	host   string
	client *http.Client

	mu          sync.Mutex
	token       string
	failure     error // of the latest fetch
	due, expiry time.Time
}

func (s *tokenSource) get(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// These times are the wall clock's, which runs on while the machine sleeps.
	now := func() time.Time { return time.Now().Round(0) }
	if now().After(s.due) {
		config := clientcredentials.Config{ClientID: s.login.User, ClientSecret: s.login.password(), TokenURL: s.login.TokenURL, Scopes: s.login.Scopes}
		switch token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client)); {
		case ctx.Err() != nil:
			return "", ctx.Err() // one client was closed, which says nothing to the others
		case err != nil:
			s.failure, s.due = s.explain(err), now().Add(tokenBackoff)
		default:
			life := unknownLifetime
			if !token.Expiry.IsZero() {
				life = time.Until(token.Expiry)
			}
			s.token, s.failure, s.due, s.expiry = token.AccessToken, nil, now().Add(life/5*4), now().Add(life)
		}
	}
	if s.failure != nil && now().After(s.expiry) {
		return "", s.failure
	}
	return s.token, nil
}

// explain leaves out the answer's body and the URL's query, either of which may hold the secret.
func (s *tokenSource) explain(err error) *LoginError {
	problem := &LoginError{Advice: "check --sasl-oauth-token-url, and that the identity provider is running"}
	cause := "its answer holds no token"
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := answer.Response.StatusCode
		cause = fmt.Sprintf("it answered %d %s", status, http.StatusText(status))
		if oauthCode.MatchString(answer.ErrorCode) {
			cause += ", " + answer.ErrorCode
		}
		if problem.Permanent = status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests; problem.Permanent {
			problem.Advice = "check --sasl-oauth-token-url, --sasl-oauth-scope, and the client's id and secret in --sasl-user and --sasl-password"
		}
	} else if request, ok := errors.AsType[*url.Error](err); ok {
		cause = request.Err.Error()
		if problem.Permanent = errors.As(err, new(*tls.CertificateVerificationError)); problem.Permanent {
			problem.Advice = "check --sasl-oauth-token-url, and add the certificate of the endpoint's CA to --kafka-tls-ca"
		}
	} else if strings.Contains(err.Error(), "cannot fetch token") {
		cause = "its answer broke off"
	}
	problem.Reason = fmt.Sprintf("no token from the OAuth endpoint %s: %s", s.host, cause)
	return problem
}
