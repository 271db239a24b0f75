package main

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"chunkline/cmd/internal/config"
)

// No request is made, so no name is looked up.
func TestTokenLeavesTheMachineOnlyOverTLS(t *testing.T) {
	for _, c := range []struct {
		urls    config.List
		access  accessFlags
		refused bool
	}{
		{config.List{"http://localhost:7400", "http://c2.invalid:7400"}, accessFlags{Token: "a"}, true},
		{config.List{"HTTP://c2.invalid:7400"}, accessFlags{Token: "a"}, true},
		{config.List{"http://c2.invalid:7400"}, accessFlags{Token: "a", Insecure: true}, false},
		{config.List{"http://c2.invalid:7400"}, accessFlags{}, false},
		{config.List{"https://c2.invalid:7400", "http://127.0.0.1:7400"}, accessFlags{Token: "a"}, false},
	} {
		_, err := (&coordinatorFlags{c.urls, c.access}).ProvideClient(slog.New(slog.DiscardHandler))
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "in the clear") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	// The address to listen on is invalid, so that no node starts even if the peers are accepted.
	wantOneLine(t, exitUsage, "c2.invalid:7400 in the clear",
		"coordinator", "--id=c1", "--data-dir", t.TempDir(), "--listen=nowhere", "--token=a", "--peers=c1=localhost:7400,c2=c2.invalid:7400")
}

func TestProbeTrustsAPrivateCA(t *testing.T) {
	ca, settings := privateCA(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = settings
	server.StartTLS()
	defer server.Close()
	wantOneLine(t, exitFailed, "certificate", "probe", server.URL)
	if status, _, stderr := invoke(t, "probe", server.URL, "--tls-ca", ca.CertFile); status != exitDone {
		t.Errorf("got %d, %q", status, stderr)
	}
}
