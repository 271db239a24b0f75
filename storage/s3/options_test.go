package s3_test

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"chunkline/storage"
	"chunkline/storage/s3"
)

func withOptions(t *testing.T, o s3.ObjectOptions, handler http.HandlerFunc) s3.Store {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return open(t, "s3://bkt", s3.Config{Endpoint: server.URL, Credentials: credentials.NewStaticV4("a", "b", ""), Objects: o})
}

func TestOptionsAreSentAndSignedWhereverAnObjectIsCreated(t *testing.T) {
	writes := make(chan string, 8)
	dest := withOptions(t, s3.ObjectOptions{StorageClass: "STANDARD_IA", Encryption: "aws:kms", KMSKey: "alias/k"}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client tells of a failure
		switch r.Method {
		case http.MethodGet:
			fmt.Fprint(w, "<ListBucketResult/>")
			return
		case http.MethodHead:
			w.WriteHeader(http.StatusNotFound)
			return
		case http.MethodPost:
			fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum(body)))
		said := []string{r.Method, r.URL.Path}
		for _, name := range []string{"x-amz-storage-class", "x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id"} {
			if strings.Contains(r.Header.Get("Authorization")+r.URL.Query().Get("X-Amz-SignedHeaders"), name) {
				said = append(said, r.Header.Get(name))
			}
		}
		writes <- strings.Join(said, " ")
	})
	v := newVersion("a", 1, 10)
	check(t, must(dest.Prepare(t.Context(), v.Write(nil)))(t)(t.Context(), bytes.NewReader(v.Data)))
	must(dest.CreateUpload(t.Context(), v.File))(t)
	must(dest.PutPart(t.Context(), storage.Upload{Path: "a", ID: "u"}, 1, content(v.Data)))(t)
	check(t, dest.Staging("").Put(t.Context(), "segment", content(v.Data)))
	got := []string{<-writes, <-writes, <-writes, <-writes}
	if want := []string{
		"PUT /bkt/a STANDARD_IA aws:kms alias/k", "POST /bkt/a STANDARD_IA aws:kms alias/k", "PUT /bkt/a", "PUT /bkt/segment aws:kms alias/k",
	}; !slices.Equal(got, want) {
		t.Errorf("got\n%q, want\n%q", got, want)
	}
}

func TestOptionsThatTheStoreRefusesFailNoFile(t *testing.T) {
	for code, status := range map[string]int{"InvalidStorageClass": 400, "KMS.DisabledException": 400, "NotImplemented": 501} {
		dest := withOptions(t, s3.ObjectOptions{Encryption: "AES256"}, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		})
		err := dest.TryOptions(t.Context())
		if wantKind(t, err, storage.Unavailable); !s3.Misconfigured(err) || !strings.Contains(s3.Advice(err), "--s3-sse") {
			t.Errorf("%s: got %v, and the advice %q", code, err, s3.Advice(err))
		}
	}
}

func storageClass(f *fixture) {
	const class = "REDUCED_REDUNDANCY" // the one beside STANDARD that MinIO knows
	f.dest = open(f.T, f.at.String(), s3.Config{
		Endpoint: f.proxy.Endpoint(), Credentials: credentials.NewStaticV4(f.server.AccessKey, f.server.SecretKey, ""),
		Objects: s3.ObjectOptions{StorageClass: class},
	})
	err := f.dest.TryOptions(f.Context())
	if f.store.name == "Ceph" { // which has only the classes that its operator has defined
		if !s3.Misconfigured(err) || !strings.Contains(s3.Advice(err), "--s3-storage-class") {
			f.Errorf("an unknown class gives %v", err)
		}
		return
	}
	check(f.T, err)
	single, multipart := newVersion("single", 1, 100), newVersion("multipart", 1, 100)
	f.publish(single)
	check(f.T, f.complete(f.upload(multipart)))
	for _, v := range []version{single, multipart} {
		wantPublished(f.T, f.dest, v)
		info := must(f.raw.StatObject(f.Context(), bucket, f.at.Prefix+v.Path, minio.StatObjectOptions{}))(f.T)
		// The embedded store and Garage have but one class.
		if got := info.Metadata.Get("X-Amz-Storage-Class"); got != class && f.store.name != "embedded" && f.store.name != "Garage" {
			f.Errorf("%s has the class %q", v.Path, got)
		}
	}
}
