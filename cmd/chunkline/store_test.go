package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func refuseWith(code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>no</Message></Error>", code)
	}
}

func refusingStore(t *testing.T, code string) *httptest.Server {
	server := httptest.NewServer(refuseWith(code))
	t.Cleanup(server.Close)
	return server
}

func TestWorkerSaysHowToMendTheStore(t *testing.T) {
	workerSandbox(t)
	for code, want := range map[string]string{
		"AccessDenied": "docs/security.md", "ExpiredToken": "AWS_SESSION_TOKEN", "AuthorizationHeaderMalformed": "AWS_REGION",
	} {
		wantOneLine(t, exitFailed, want, "worker", "--s3-endpoint", refusingStore(t, code).URL)
	}
	wantOneLine(t, exitFailed, "with http://", "worker", "--s3-endpoint", strings.Replace(refusingStore(t, "").URL, "http", "https", 1))
}

func TestStoreWithAPrivateCA(t *testing.T) {
	workerSandbox(t)
	ca, config := privateCA(t)
	server := httptest.NewUnstartedServer(refuseWith("NoSuchBucket"))
	server.TLS, server.Config.ErrorLog = config, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	t.Setenv("CHUNKLINE_S3_ENDPOINT", server.URL)
	const reached = "create the bucket"
	wantOneLine(t, exitFailed, "--s3-ca or AWS_CA_BUNDLE", "worker")
	t.Setenv("AWS_CA_BUNDLE", ca.CertFile)
	wantOneLine(t, exitFailed, reached, "worker")
	t.Setenv("AWS_CA_BUNDLE", "in/a.txt")
	wantOneLine(t, exitUsage, "AWS_CA_BUNDLE: in/a.txt holds no PEM", "worker")
	wantOneLine(t, exitFailed, reached, "worker", "--s3-ca", ca.CertFile)
}

func TestWorkerWaitsForAnUnreachableStoreAndSaysWhy(t *testing.T) {
	workerSandbox(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stderr := new(stopper)
	stderr.stop = func() {
		if strings.Contains(stderr.String(), "waiting for the store") {
			cancel()
		}
	}
	if status := run(ctx, []string{"worker"}, io.Discard, stderr); status != exitDone || !strings.Contains(stderr.String(), "check --s3-endpoint") {
		t.Errorf("got %d, %q", status, stderr)
	}
}
