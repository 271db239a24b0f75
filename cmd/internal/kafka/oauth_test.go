package kafka

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func loginAt(url string) Login {
	return Login{User: "edge", Password: func() string { return "hunter2" }, TokenURL: url, Scopes: []string{"a", "b"}}
}

func grant(w http.ResponseWriter, token string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
}

func TestTokenEndpointWithTheBrokersCA(t *testing.T) {
	endpoint := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		grant(w, strings.Join([]string{r.FormValue("grant_type"), user, password, r.FormValue("scope")}, "/"))
	}))
	endpoint.Config.ErrorLog = log.New(io.Discard, "", 0)
	endpoint.StartTLS()
	defer endpoint.Close()
	login := loginAt(endpoint.URL)
	login.Extensions = map[string]string{"logicalCluster": "lkc-1"}
	mechanism, err := oauthLogin(login, []*x509.Certificate{endpoint.Certificate()})
	noError(t, err)
	const want = "n,,\x01auth=Bearer client_credentials/edge/hunter2/a b\x01logicalCluster=lkc-1\x01\x01"
	if _, sent, err := mechanism.Authenticate(t.Context(), ""); err != nil || string(sent) != want {
		t.Errorf("sent %q, %v", sent, err)
	}

	mechanism, err = oauthLogin(login, nil)
	noError(t, err)
	_, _, err = mechanism.Authenticate(t.Context(), "")
	if refusal, ok := errors.AsType[*Problem](err); !ok || !refusal.Permanent || !strings.Contains(refusal.Fix, "--kafka-tls-ca") {
		t.Errorf("without the CA: %#v", err)
	}
}

func TestTokenIsSharedRenewedAndKeptThroughAnOutage(t *testing.T) {
	var issued atomic.Int32
	var down atomic.Bool
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		grant(w, fmt.Sprint(issued.Add(1)))
	}))
	defer endpoint.Close()
	source := &tokenSource{styles: Login{}.authStyles(), login: loginAt(endpoint.URL), client: endpoint.Client()}
	for _, step := range []struct {
		later time.Duration
		down  bool
		want  string
	}{
		{want: "1"},
		{later: 40 * time.Minute, want: "1"},
		{later: 10 * time.Minute, want: "2"},
		{later: 50 * time.Minute, down: true, want: "2"},
		{later: 11 * time.Minute, down: true},
		{later: time.Minute, want: "3"},
	} {
		down.Store(step.down)
		source.due, source.expiry = source.due.Add(-step.later), source.expiry.Add(-step.later)
		if token, err := source.get(t.Context()); token != step.want || (err == nil) != (token != "") {
			t.Fatalf("%+v: got %q, %v", step, token, err)
		}
	}
}

func TestTokenEndpointFailures(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		permanent  bool
	}{
		{http.StatusUnauthorized, `{"error":"invalid_client","error_description":"hunter2"}`, "401 Unauthorized, invalid_client", true},
		{http.StatusBadRequest, `{"error":"hunter2"}`, "400", true},
		{http.StatusTemporaryRedirect, "", "307", true},
		{http.StatusTooManyRequests, "", "429", false},
		{http.StatusBadGateway, "hunter2", "502", false},
		{http.StatusOK, "<html>hunter2", "holds no token", false},
	} {
		endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		mechanism, err := oauthLogin(loginAt(endpoint.URL+"?key=hunter2"), nil)
		noError(t, err)
		_, _, err = mechanism.Authenticate(t.Context(), "")
		endpoint.Close()
		refusal, ok := errors.AsType[*Problem](err)
		if !ok || refusal.Permanent != c.permanent || !strings.Contains(refusal.Cause.Error(), c.want) || strings.Contains(refusal.Cause.Error(), "hunter2") {
			t.Errorf("%+v: got %#v", c, err)
		}
	}
}
