package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"chunkline/coordinator/api"
)

func TestReplayIgnoresASendersPrefix(t *testing.T) {
	requests := make(chan api.ReplayRequest, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request api.ReplayRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		requests <- request
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"paths": []}`)
	}))
	defer server.Close()
	t.Setenv("CHUNKLINE_PREFIX", "{host}/")
	for arg, want := range map[string]api.ReplayRequest{"a.bin": {Path: "a.bin"}, "--all": {}, "--prefix=b/": {Prefix: "b/"}} {
		if status, _, stderr := invoke(t, "replay", "--coordinators", server.URL, arg); status != exitDone {
			t.Fatalf("replay %s: %d, %s", arg, status, stderr)
		}
		if got := <-requests; got != want {
			t.Errorf("replay %s asked for %+v", arg, got)
		}
	}
	_, _, stderr := invoke(t, "replay", "--coordinators", server.URL, "--failed")
	if got := <-requests; got.Prefix != "{host}/" || !strings.Contains(stderr, "only paths with the prefix") {
		t.Errorf("replay --failed asked for %+v, and said %q", got, stderr)
	}
	invoke(t, "replay", "--coordinators", server.URL, "--failed", "--prefix", "")
	if got := <-requests; got != (api.ReplayRequest{Failed: true}) {
		t.Errorf("with an empty prefix it asked for %+v", got)
	}
}
