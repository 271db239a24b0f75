package s3_test

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/deploy/testing/faults"
	"chunkline/deploy/testing/services"
	"chunkline/storage"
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
	f.dest.Backdate(t, -5*time.Minute, func() { check(t, f.dest.Sweep(t.Context())) })
	f.wantNoLeftovers()
}

func TestSweepAbortsTheUploadsOfTrialsThatMayWriteNoObject(t *testing.T) {
	// MinIO lists uploads only key by key.
	server := must(services.StartEmbeddedS3(t.Context(), t.TempDir()))(t)
	t.Cleanup(server.Stop)
	check(t, server.CreateBucket(t.Context(), bucket))
	f := imitate(t, server, faults.Quirks{Deny: func(_ string, r faults.Request) bool { return r.Op == faults.OpOther }})
	if _, err := f.dest.Try(t.Context(), bothUses); !storage.Denied(err) {
		t.Fatalf("the trial gives %v", err)
	}
	left := f.create(newVersion(".chunkline/trial/left%", 1, 10))
	check(t, f.dest.Sweep(t.Context()))
	if len(f.uploads(left.Path)) != 1 {
		t.Error("the upload of a trial that may still run was aborted")
	}
	f.dest.Backdate(t, -5*time.Minute, func() { check(t, f.dest.Sweep(t.Context())) })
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
