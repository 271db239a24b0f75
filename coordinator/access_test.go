package coordinator

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"chunkline/cluster"
)

// guarded returns the answer of authorize, which is 200 if it lets the request through.
func guarded(s Security, needed access, r *http.Request) *httptest.ResponseRecorder {
	c := &coordinator{Config: Config{Security: s, Node: cluster.Config{Peers: []cluster.Peer{{ID: "c1", Address: "C1.example.test:7400"}}}}}
	w := httptest.NewRecorder()
	c.authorize(needed, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	return w
}

func TestOnlyHealthIsOpenAndReadersChangeNothing(t *testing.T) {
	for _, r := range unstarted().routes() {
		health := r.path == "/healthz" || r.path == "/readyz"
		privileged := r.method != http.MethodGet || strings.HasPrefix(r.path, cluster.Route) || strings.HasSuffix(r.path, "/backup")
		if health != (r.access == accessOpen) || privileged != (r.access == accessCluster) {
			t.Errorf("%s %s has access %d", r.method, r.path, r.access)
		}
	}
}

func TestEveryRouteRefusesAnAnonymousCaller(t *testing.T) {
	c := &coordinator{Config: Config{Security: Security{Token: "cluster"}, Log: slog.New(slog.DiscardHandler)}, replica: newReplica(), node: new(cluster.Node[*applied])}
	c.deliveries = newDeliveryHistogram()
	handler := c.handler()
	for _, r := range c.routes() {
		if r.access == accessOpen {
			continue
		}
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(r.method, strings.TrimSuffix(r.path, "{$}"), nil))
		if w.Code != http.StatusUnauthorized || !strings.HasPrefix(w.Header().Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("%s %s gives %d %v", r.method, r.path, w.Code, w.Header())
		}
	}
}

func TestTokens(t *testing.T) {
	both, one := Security{Token: "cluster", ReadToken: "read"}, Security{Token: "cluster"}
	for _, test := range []struct {
		security      Security
		authorization string
		read, change  int
	}{
		{both, "Bearer cluster", 200, 200},
		{both, "bearer read", 200, 403},
		{both, "Basic YW55b25lOnJlYWQ=", 200, 403}, // anyone:read
		{both, "Basic Y2x1c3Rlcjo=", 401, 401},     // cluster:
		{both, "Bearer cluste", 401, 401},
		{both, "cluster", 401, 401},
		{one, "Bearer cluster", 200, 200},
		{one, "Bearer ", 401, 401},
		{one, "", 401, 401},
		{Security{}, "", 200, 200},
	} {
		r := httptest.NewRequest(http.MethodGet, "http://localhost/", nil)
		r.Header.Set("Authorization", test.authorization)
		open, read, change := guarded(test.security, accessOpen, r), guarded(test.security, accessRead, r), guarded(test.security, accessCluster, r)
		if open.Code != 200 || read.Code != test.read || change.Code != test.change {
			t.Errorf("%+v gives %d, %d and %d", test, open.Code, read.Code, change.Code)
		}
	}
}

func TestOnlyABrowserIsRefusedInASentence(t *testing.T) {
	for _, test := range []struct{ route, accept, token, want string }{
		{"/", "text/html,*/*", "wrong", "That token is not this cluster's. Reload"},
		{"/", "text/html,*/*", "", "This page needs a token. Reload"},
		{"/", "*/*", "wrong", `{"error":`},
		{"/v1/status", "text/html,*/*", "wrong", `{"error":`},
	} {
		r := httptest.NewRequest(http.MethodGet, "http://localhost"+test.route, nil)
		r.Header.Set("Accept", test.accept)
		r.SetBasicAuth("anyone", test.token)
		w := guarded(Security{Token: "cluster"}, accessRead, r)
		if w.Code != http.StatusUnauthorized || !strings.HasPrefix(w.Body.String(), test.want) || w.Header().Get("WWW-Authenticate") == "" {
			t.Errorf("%+v gives %d %s", test, w.Code, w.Body)
		}
	}
}

func TestDNSRebindingIsRefused(t *testing.T) {
	for _, test := range []struct {
		security     Security
		host, origin string
		want         int
	}{
		{Security{}, "127.0.0.1:7400", "", 200},
		{Security{}, "[::1]:7400", "", 200},
		{Security{}, "localhost", "", 200},
		{Security{}, "c1.example.test:7400", "", 200},
		{Security{}, "page.example.test:7400", "", 403},
		{Security{}, "localhost.example.test", "", 403},
		{Security{Insecure: true}, "balancer.example.test", "", 200},
		{Security{Insecure: true}, "page.example.test", "http://page.example.test", 403},
		{Security{Token: "cluster"}, "balancer.example.test", "", 200},
	} {
		r := httptest.NewRequest(http.MethodGet, "http://"+test.host+"/", nil)
		r.Header = http.Header{"Origin": {test.origin}, "Authorization": {"Bearer cluster"}}
		if got := guarded(test.security, accessRead, r).Code; got != test.want {
			t.Errorf("%+v gives %d", test, got)
		}
	}
}

func TestListeningBeyondLoopback(t *testing.T) {
	for _, test := range []struct {
		security Security
		ip, want string
	}{
		{Security{}, "127.0.0.1", ""},
		{Security{}, "::1", ""},
		{Security{}, "::", "--insecure"},
		{Security{}, "192.0.2.1", "--insecure"},
		{Security{Insecure: true}, "::", ""},
		{Security{Token: "a"}, "::", "in the clear"},
		{Security{Token: "a"}, "127.0.0.1", ""},
		{Security{Token: "a", Insecure: true}, "::", ""},
		{Security{ReadToken: "a"}, "127.0.0.1", "protects nothing"},
		{Security{Token: "a", ReadToken: "a"}, "127.0.0.1", "the same"},
	} {
		err := test.security.Check(&net.TCPAddr{IP: net.ParseIP(test.ip)})
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v gives %v", test, err)
		}
	}
}
