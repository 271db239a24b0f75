package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestProbeSucceedsOnlyOnAHealthyAnswer(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ready", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/unready", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no leader\nno \x1b[2Jstore", http.StatusServiceUnavailable)
	})
	mux.Handle("/moved", http.RedirectHandler("/ready", http.StatusFound))
	mux.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	server := httptest.NewServer(mux)
	defer server.Close()

	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{server.URL + "/ready"}, exitDone, ""},
		{[]string{server.URL + "/unready"}, exitFailed, "503 Service Unavailable: no leader; no "},
		{[]string{strings.Replace(server.URL, "//", "//user:hunter2@", 1) + "/unready"}, exitFailed, "503"},
		{[]string{server.URL + "/moved"}, exitFailed, "302"},
		{[]string{server.URL + "/silent", "--probe-timeout=50ms"}, exitFailed, "did not answer"},
		{[]string{server.URL + "/ready", "--probe-timeout=0s"}, exitUsage, "--probe-timeout"},
		{[]string{server.Listener.Addr().String()}, exitUsage, "http or https URL"},
	} {
		status, _, stderr := invoke(t, append([]string{"probe"}, c.args...)...)
		if status != c.status || !strings.Contains(stderr, c.says) || strings.Contains(stderr, "\x1b") || strings.Contains(stderr, "hunter2") {
			t.Errorf("probe %q: status %d and %q, want %d and %q", c.args, status, stderr, c.status, c.says)
		}
	}
}
