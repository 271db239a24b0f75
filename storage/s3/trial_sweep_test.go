package s3_test

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/storage/s3"
)

func TestSweepRemovesOnlyAbandonedTrials(t *testing.T) {
	f := newFixture(t, startStore(t), "swept-"+rand.Text())
	left := newVersion(".chunkline/trial/left%", 1, 10)
	f.publish(left)
	f.create(left)
	check(t, f.dest.Sweep(t.Context()))
	f.wantObject(left)

	// The store's clock decides an object's age, and here it is five minutes on.
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(f.server.Endpoint))(t))
	proxy.Transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	proxy.ModifyResponse = func(r *http.Response) error {
		r.Header.Set("Date", time.Now().Add(5*time.Minute).UTC().Format(http.TimeFormat))
		return nil
	}
	later := httptest.NewServer(proxy)
	defer later.Close()
	check(t, connect(t, f.at.String(), later.URL, f.server.AccessKey, f.server.SecretKey).Sweep(t.Context()))
	f.wantNoLeftovers()
}

func TestOptionsAreNotBlamedWhereThePolicyForbidsAnyUpload(t *testing.T) {
	for _, onlyEncrypted := range []bool{false, true} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodDelete:
				w.WriteHeader(http.StatusNoContent)
			case onlyEncrypted && r.Header.Get("X-Amz-Server-Side-Encryption") == "":
				_, _ = w.Write([]byte("<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")) // the client tells of a failure
			default:
				answer(http.StatusForbidden, "AccessDenied")(w, r)
			}
		}))
		defer server.Close()
		store := open(t, mockURL, s3.Config{
			Endpoint: server.URL, Credentials: credentials.NewStaticV4("a", "b", ""), Objects: s3.ObjectOptions{Encryption: "aws:kms"},
		})
		if err := store.TryOptions(t.Context()); (err != nil) != onlyEncrypted {
			t.Errorf("with only encrypted uploads forbidden (%t), got %v", onlyEncrypted, err)
		}
	}
}
