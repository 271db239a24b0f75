package api

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Credentials authenticate a client. The zero value is none.
type Credentials struct {
	Token string
	TLS   *TLS
}

// transport adds the token to each request, and turns a 401 or a 403
// into an error, for plain calls and RPCs alike.
type transport struct {
	*http.Transport
	token string
}

func (c Credentials) transport() transport {
	t := &http.Transport{DialContext: (*TLS)(nil).Dial, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute}
	if c.TLS != nil {
		t.DialTLSContext = c.TLS.Dial
	}
	return transport{t, c.Token}
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	response, err := t.Transport.RoundTrip(request)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return nil, fmt.Errorf("%w (name its CA with --tls-ca)", err)
	} else if err != nil {
		return nil, err
	}
	switch {
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		defer response.Body.Close()
		refusal := &Error{Status: response.StatusCode, Message: response.Status}
		_ = json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(refusal) // a proxy's answer has only its status
		return nil, refusal
	case response.StatusCode == http.StatusBadRequest && response.ProtoMinor == 0 && request.URL.Scheme == "http":
		// This is how Go's server answers plain HTTP on a TLS port.
		response.Body.Close()
		return nil, errors.New("it serves TLS: call it as https://")
	}
	return response, nil
}

// denial returns the 401 or 403 in err, if there is one.
func denial(err error) (*Error, bool) {
	refusal, ok := errors.AsType[*Error](err)
	return refusal, ok && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden)
}
