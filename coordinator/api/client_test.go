package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"chunkline/coordinator/api"
	"chunkline/deploy/testing/services"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// mock is a coordinator that counts its calls.
type mock struct {
	url   string
	calls atomic.Int32
}

func serve(t *testing.T, handler http.Handler) *mock {
	m := &mock{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.calls.Add(1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func answering(t *testing.T, status int, body string) *mock {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
}

func down(t *testing.T) *mock { return &mock{url: "http://" + must(services.FreeAddr())(t)} }

func newClient(t *testing.T, nodes ...*mock) *api.Client {
	var urls []string
	for _, n := range nodes {
		urls = append(urls, n.url)
	}
	client := must(api.NewClient(urls))(t)
	t.Cleanup(client.Close)
	return client
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestBadURLsAreRefused(t *testing.T) {
	for _, urls := range [][]string{nil, {""}, {"host:7400"}, {"ftp://host"}, {"http://host:7400", "http://"}} {
		if _, err := api.NewClient(urls); err == nil {
			t.Errorf("%q is accepted", urls)
		}
	}
}

func TestClientKeepsToTheNodeThatAnswers(t *testing.T) {
	electing, gateway := answering(t, 503, `{"error":"no leader"}`), answering(t, 404, "<html>")
	client := newClient(t, down(t), electing, gateway, answering(t, 200, `{"path":"a"}`))
	for range 3 {
		if f := must(client.File(t.Context(), "a"))(t); f.Path != "a" {
			t.Errorf("got %+v", f)
		}
	}
	if electing.calls.Load() != 1 || gateway.calls.Load() != 1 {
		t.Errorf("the failing nodes were called %d and %d times", electing.calls.Load(), gateway.calls.Load())
	}
}

func TestClientLeavesAFrozenNode(t *testing.T) {
	t.Parallel()
	frozen := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	next := answering(t, 200, `{"path":"a"}`)
	// On a slow machine the next node may time out too, and then the call is repeated with more time.
	for timeout := 50 * time.Millisecond; ; timeout *= 2 {
		f, err := newClient(t, frozen, next).WithTimeout(timeout).File(t.Context(), "a")
		if err == nil && f.Path == "a" {
			return
		}
		if !errors.Is(err, context.DeadlineExceeded) || timeout > 10*time.Second {
			t.Fatalf("got %+v, %v", f, err)
		}
	}
}

func TestRefusalIsFinal(t *testing.T) {
	second := answering(t, 200, "{}")
	_, err := newClient(t, answering(t, 404, `{"error":"unknown path"}`), second).File(t.Context(), "a")
	if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Status != http.StatusNotFound || second.calls.Load() > 0 {
		t.Errorf("got %v after %d calls of the next node", err, second.calls.Load())
	}
}

func TestErrorIsThatOfANodeThatIsUp(t *testing.T) {
	_, err := newClient(t, down(t), answering(t, 503, `{"error":"no leader"}`), down(t)).Files(t.Context(), api.Query{})
	if err == nil || !strings.Contains(err.Error(), "no leader") {
		t.Errorf("got %v", err)
	}
}

func TestStatusPrefersANodeWithALeader(t *testing.T) {
	cutOff := answering(t, 200, `{"nodes":[{"id":"c1"}],"epoch":"stale"}`)
	if s := must(newClient(t, cutOff, answering(t, 200, `{"leader":"c2","nodes":[]}`)).Status(t.Context()))(t); s.Leader != "c2" {
		t.Errorf("with a leader to be found, the status is %+v", s)
	}
	if s := must(newClient(t, cutOff, down(t)).Status(t.Context()))(t); s.Epoch != "stale" {
		t.Errorf("with no leader, the status is %+v", s)
	}
	if _, err := newClient(t, down(t)).Status(t.Context()); err == nil {
		t.Error("no node is up, and yet there is a status")
	}
}
