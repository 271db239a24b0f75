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

func TestWorkerSaysHowToFixTheStore(t *testing.T) {
	workerSandbox(t)
	for code, want := range map[string]string{
		"AccessDenied": "docs/guide/security.md", "ExpiredToken": "AWS_SESSION_TOKEN", "AuthorizationHeaderMalformed": "AWS_REGION",
	} {
		wantOneLine(t, exitFailed, want, "worker", "--s3-endpoint", refusingStore(t, code).URL)
	}
	wantOneLine(t, exitFailed, "with http://", "worker", "--s3-endpoint", strings.Replace(refusingStore(t, "").URL, "http", "https", 1))
}

func TestDestinationSettingsAreRefusedByName(t *testing.T) {
	workerSandbox(t)
	dir := "file://" + t.TempDir()
	for want, args := range map[string][]string{
		"among the delivered files": {"--dest", dir, "--staging", dir + "/stage"},
		"nothing is written to S3":  {"--dest", dir, "--s3-sse", "aes256"},
		"three slashes":             {"--dest", "file://srv/in"},
		"write file:///srv/in":      {"--dest", "/srv/in"},
		"--dest is a directory":     {"--dest", dir, "--staging", "s3://staging", "--s3-storage-class", "GLACIER"},
		"is none of AES256":         {"--s3-sse", "yes"},
		"a KMS key goes only with":  {"--s3-sse", "aes256", "--s3-sse-kms-key", "alias/k"},
		"is not one word":           {"--s3-storage-class", "standard ia"},
	} {
		wantOneLine(t, exitUsage, want, append([]string{"worker"}, args...)...)
	}
}

func TestWorkerTriesItsObjectOptions(t *testing.T) {
	workerSandbox(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch class := r.Header.Get("X-Amz-Storage-Class"); {
		case r.Method == http.MethodGet:
			fmt.Fprint(w, "<ListBucketResult/>")
		case r.Method == http.MethodDelete:
			w.WriteHeader(http.StatusNoContent)
		case class == "": // so the options are what is refused, and not the test upload
			fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
		default:
			refuseWith(class+"/"+r.Header.Get("X-Amz-Server-Side-Encryption"))(w, r)
		}
	}))
	defer server.Close()
	wantOneLine(t, exitFailed, "STANDARD_IA/aws:kms", "worker", "--s3-endpoint", server.URL, "--s3-storage-class", "standard_ia", "--s3-sse-kms-key", "alias/k")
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
