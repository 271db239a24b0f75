package output

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"chunkline/cmd/internal/config"
	"chunkline/coordinator/api"
)

// Serve serves /healthz, /readyz and /metrics at address, unless that is empty, while run
// runs. The process is ready when problems returns none.
func Serve(address string, problems func() []string, metrics []prometheus.Collector, run func() error) error {
	if address == "" {
		return run()
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(metrics, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))...)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if found := problems(); len(found) > 0 {
			http.Error(w, strings.Join(found, "\n"), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
	defer server.Close()
	go server.Serve(listener) //nolint:errcheck // it ends only when closed
	return run()
}

// Probe requests a health route, and fails unless it answers 200 within timeout.
// If trusted is nil, an https server needs a certificate from one of the system's CAs.
func Probe(ctx context.Context, route string, trusted *api.TLS, timeout time.Duration) error {
	const maxReason = 1024 // how much of an unhealthy answer is shown
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, route, nil)
	if err != nil || request.URL.Host == "" || (request.URL.Scheme != "http" && request.URL.Scheme != "https") {
		return config.Usagef("probe: give an http or https URL, such as http://127.0.0.1:7400/readyz")
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if trusted != nil {
		transport.DialTLSContext = trusted.DialAnonymously
	}
	// No proxy and no redirect: only this very server can vouch for its health.
	client := http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       timeout,
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if err != nil {
		return fmt.Errorf("%s did not answer: %w", request.URL.Redacted(), err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, maxReason)) // the status is enough without it
	return fmt.Errorf("%s answered %s: %s", request.URL.Redacted(), response.Status, strings.TrimSpace(string(reason)))
}
