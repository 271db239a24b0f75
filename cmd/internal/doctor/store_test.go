package doctor

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/deploy/testing/services"
	"chunkline/storage"
	"chunkline/storage/s3"
)

// flaw makes a sound store answer as a faulty one would.
type flaw struct {
	deny  func(*http.Request) bool // before the store sees the request
	alter func(*http.Response)
}

func replace(r *http.Response, body string) {
	r.Body.Close()
	r.StatusCode, r.Body, r.ContentLength = http.StatusOK, io.NopCloser(strings.NewReader(body)), -1
	r.Header.Del("Content-Length")
	r.Header.Set("ETag", `"1"`)
}

// accepts turns the store's refusals of a PUT with a status, and a header if one is named, into successes.
func accepts(status int, header string) flaw {
	return flaw{alter: func(r *http.Response) {
		if r.Request.Method == http.MethodPut && r.StatusCode == status && (header == "" || r.Request.Header.Get(header) != "") {
			replace(r, "")
		}
	}}
}

// hidesDamage takes any checksum, and gives parts ETags that say nothing.
func hidesDamage() flaw {
	return flaw{alter: func(r *http.Response) {
		if accepts(http.StatusBadRequest, "").alter(r); r.Request.URL.Query().Has("partNumber") {
			r.Header.Set("ETag", `"1"`)
		}
	}}
}

func denies(method, parameter string) flaw {
	return flaw{deny: func(r *http.Request) bool {
		return r.Method == method && (parameter == "" || r.URL.Query().Has(parameter))
	}}
}

func deniesVersions(method string) flaw {
	return flaw{deny: func(r *http.Request) bool {
		return r.Method == method && strings.Contains(r.URL.Path, storage.VersionsFolder)
	}}
}

// hangsUpAfterRefusing drops the request that follows a refused write, as MinIO may.
func hangsUpAfterRefusing() flaw {
	var refused atomic.Bool
	return flaw{
		alter: func(r *http.Response) {
			refused.Store(r.Request.Method == http.MethodPut && r.StatusCode != http.StatusOK)
		},
		deny: func(*http.Request) bool {
			if refused.Swap(false) {
				panic(http.ErrAbortHandler)
			}
			return false
		},
	}
}

func versioned(lock string) flaw {
	return flaw{alter: func(r *http.Response) {
		if query := r.Request.URL.Query(); query.Has("versioning") {
			replace(r, "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
		} else if query.Has("object-lock") {
			replace(r, "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>"+lock+"</ObjectLockConfiguration>")
		}
	}}
}

func (f flaw) before(t *testing.T, endpoint string) string {
	target, err := url.Parse(endpoint)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	proxy.ModifyResponse = func(r *http.Response) error {
		if f.alter != nil {
			f.alter(r)
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.deny != nil && f.deny(r) {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestStoreFindings(t *testing.T) {
	server, err := services.StartEmbeddedS3(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(server.Stop)
	raw, err := server.Client()
	must(t, err)
	for _, c := range []struct {
		flaw           flaw
		heading, words string
	}{
		{},
		{flaw: hangsUpAfterRefusing()},
		{accepts(http.StatusPreconditionFailed, "If-None-Match"), "ok conditional writes", "P2 holds. The store ignores conditional"},
		{accepts(http.StatusPreconditionFailed, "If-Match"), "ok conditional writes", "P2 holds. The store ignores conditional"},
		{accepts(http.StatusBadRequest, "X-Amz-Checksum-Crc64nvme"), "ok checksums", "P1 holds. The store does not check CRC-64/NVME"},
		{accepts(http.StatusBadRequest, ""), "ok checksums", "ETag is compared"},
		{hidesDamage(), "fail checksums", "P1 cannot be had"},
		{denies(http.MethodDelete, ""), "warn conditional writes", "could not be tested"},
		{flaw{alter: func(r *http.Response) {
			if r.Request.Method == http.MethodGet && r.Request.URL.Query().Has("uploads") {
				replace(r, "<ListMultipartUploadsResult/>")
			}
		}}, "warn multipart", "lifecycle rule"},
		{accepts(http.StatusForbidden, ""), "ok conditional writes", "has expired, so a small file goes by an upload"},
		{denies(http.MethodPut, "X-Amz-Signature"), "ok conditional writes", "denies presigned requests"},
		{accepts(http.StatusNotFound, ""), "fail conditional writes", "aborted upload"},
		{denies(http.MethodGet, "list-type"), "fail bucket", "docs/guide/security.md"},
		{denies(http.MethodGet, "versioning"), "warn versioning", "not tried"},
		{denies(http.MethodGet, "versioning"), "ok conditional writes", "P2 holds. The store's conditional writes could not be tested"},
		{denies(http.MethodPut, ""), "fail multipart", "AccessDenied"},
		{denies(http.MethodPost, "uploadId"), "fail multipart", "complete upload"},
		{denies(http.MethodDelete, "uploadId"), "fail multipart", "abort upload"},
		{denies(http.MethodDelete, ""), "fail staging", "cannot be removed"},
		{flaw{deny: func(r *http.Request) bool { return r.Header.Get("X-Amz-Copy-Source") != "" }}, "warn trial", "keeping needs s3:GetObject"},
		{deniesVersions(http.MethodPut), "fail keeping", "s3:PutObject"},
		{deniesVersions(http.MethodDelete), "fail keeping", "s3:DeleteObject"},
		{versioned(""), "warn versioning", "lifecycle rule"},
		{versioned("<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule>"), "warn versioning", "object lock"},
		{flaw{alter: func(r *http.Response) {
			r.Header.Set("Date", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
		}}, "fail clock", "behind"},
	} {
		t.Run(c.heading+" "+c.words, func(t *testing.T) {
			t.Parallel()
			bucket := strings.ToLower(rand.Text())
			must(t, server.CreateBucket(t.Context(), bucket))
			dest, err := s3.Open("s3://"+bucket, s3.Config{
				Endpoint: c.flaw.before(t, server.Endpoint), Credentials: credentials.NewStaticV4(server.AccessKey, server.SecretKey, ""),
			})
			must(t, err)
			stores, err := storage.NewStores(dest, nil)
			must(t, err)
			want(t, Stores(stores)(t.Context()), c.heading, c.words)

			for object := range raw.ListObjectsIter(t.Context(), bucket, minio.ListObjectsOptions{Recursive: true}) {
				t.Errorf("left behind: %s %v", object.Key, object.Err)
			}
			for upload := range raw.ListIncompleteUploads(t.Context(), bucket, "", true) {
				t.Errorf("left open: %s %v", upload.Key, upload.Err)
			}
		})
	}
}
