package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// authStyle is a way to give the client's id and secret to a token endpoint.
type authStyle int

const (
	rawHeader     authStyle = iota // HTTP Basic, as Kafka's Java client and Strimzi send it by default
	encodedHeader                  // HTTP Basic with both URL-encoded, as RFC 6749 asks
	inBody                         // as parameters of the form
)

// authStyles returns the styles in the order in which to try them at first.
func (l Login) authStyles() []authStyle {
	if l.urlEncodeHeader {
		return []authStyle{encodedHeader, inBody}
	}
	return []authStyle{rawHeader, encodedHeader, inBody}
}

const (
	maxTokenAnswer = 1 << 20
	// unknownLifetime is assumed of a token that comes without expires_in.
	unknownLifetime = 10 * time.Second
)

var oauthCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access|server|temporarily)_[a-z_]+$`)

// tokenAnswer is the answer of a token endpoint. golang.org/x/oauth2 is not used, because it
// refuses an expires_in with a fraction and cannot send rawHeader.
type tokenAnswer struct {
	AccessToken string      `json:"access_token"`
	ExpiresIn   json.Number `json:"expires_in"` // some endpoints quote it
	Error       string      `json:"error"`
}

func (a tokenAnswer) lifetime() time.Duration {
	if seconds, err := a.ExpiresIn.Float64(); err == nil && seconds != 0 {
		return time.Duration(min(max(seconds, 0), math.MaxInt32) * float64(time.Second))
	}
	return unknownLifetime
}

// fetch asks for a token with the client credentials grant. Endpoints differ in the styles that
// they take, so a refusal is followed by the next style, and the one that works is tried first from then on.
func (s *tokenSource) fetch(ctx context.Context) (answer tokenAnswer, first *Problem) {
	id, secret := s.login.User, s.login.password()
	for i, style := range s.styles {
		if style == rawHeader && url.QueryEscape(id+secret) == id+secret {
			continue // encodedHeader is the same request
		}
		answer, failure := s.request(ctx, style, id, secret)
		switch {
		case failure == nil:
			s.styles = slices.Insert(slices.Delete(s.styles, i, i+1), 0, style)
			return answer, nil
		case !failure.Permanent:
			return answer, failure
		case first == nil:
			first = failure
		}
	}
	return answer, first
}

func (s *tokenSource) request(ctx context.Context, style authStyle, id, secret string) (answer tokenAnswer, _ *Problem) {
	form := url.Values{"grant_type": {"client_credentials"}}
	if len(s.login.Scopes) > 0 {
		form.Set("scope", strings.Join(s.login.Scopes, " "))
	}
	switch style {
	case inBody:
		form.Set("client_id", id)
		form.Set("client_secret", secret)
	case encodedHeader:
		id, secret = url.QueryEscape(id), url.QueryEscape(secret)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.login.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return answer, s.unreachable(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if style != inBody {
		request.SetBasicAuth(id, secret)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return answer, s.unreachable(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxTokenAnswer))
	if err != nil {
		return answer, s.noToken("its answer broke off")
	}
	err = json.Unmarshal(body, &answer)
	switch {
	case response.StatusCode/100 != 2 || answer.Error != "":
		return answer, s.refusal(response.StatusCode, answer.Error)
	case err != nil || answer.AccessToken == "":
		return answer, s.noToken("its answer holds no token")
	}
	return answer, nil
}

// noToken returns a temporary failure. No cause has the answer's body or the URL's query, either of which may hold the secret.
// The failure wraps no error, so that the network error of a token endpoint is not taken for the broker's.
func (s *tokenSource) noToken(cause string) *Problem {
	return &Problem{
		Cause: fmt.Errorf("no token from the OAuth endpoint %s: %s", s.host, cause),
		Fix:   "check --sasl-oauth-token-url, and that the identity provider is running",
	}
}

func (s *tokenSource) refusal(status int, code string) *Problem {
	cause := fmt.Sprintf("it answered %d %s", status, http.StatusText(status))
	if oauthCode.MatchString(code) {
		cause += ", " + code
	}
	problem := s.noToken(cause)
	if problem.Permanent = status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests; problem.Permanent {
		problem.Fix = "check --sasl-oauth-token-url, --sasl-oauth-scope, and the client's id and secret in --sasl-user and --sasl-password"
	}
	return problem
}

func (s *tokenSource) unreachable(err error) *Problem {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	problem := s.noToken(err.Error())
	switch problem.Permanent = errors.As(err, new(*tls.CertificateVerificationError)); {
	case errors.As(err, new(x509.HostnameError)):
		problem.Fix = "give --sasl-oauth-token-url a name that is among the subject alternative names (SAN) of the endpoint's certificate"
	case problem.Permanent && len(s.login.endpointTLS.CAs) > 0:
		problem.Fix = "check --sasl-oauth-token-url, and add the certificate of the endpoint's CA to the trust store in sasl.jaas.config"
	case problem.Permanent:
		problem.Fix = "check --sasl-oauth-token-url, and add the certificate of the endpoint's CA to --kafka-tls-ca"
	}
	return problem
}
