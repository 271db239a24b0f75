package storage_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"chunkline/storage"
)

// TestMain keeps every test from a real metadata service, unless it names a mock.
func TestMain(m *testing.M) {
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		panic(err)
	}
	m.Run()
}

// issuer is a token service, a metadata service and a store, which takes only
// the keys that are current.
type issuer struct {
	serial atomic.Int32
	broken atomic.Bool
	life   time.Duration
	asked  atomic.Int32
}

func (i *issuer) keys() aws.Credentials {
	n := i.serial.Load()
	return aws.Credentials{AccessKeyID: fmt.Sprint("key", n), SecretAccessKey: fmt.Sprint("secret", n), SessionToken: fmt.Sprint("token+/=", n)}
}

func (i *issuer) identity() string { return fmt.Sprint("identity", i.serial.Load()) }

func (i *issuer) issue(w http.ResponseWriter, r *http.Request) {
	// A clock that must not be taken for the store's.
	w.Header().Set("Date", time.Now().Add(-48*time.Hour).UTC().Format(http.TimeFormat))
	k, expiry := i.keys(), time.Now().Add(i.life).Format(time.RFC3339Nano)
	i.asked.Add(1)
	switch {
	case i.broken.Load():
		http.Error(w, "down", http.StatusServiceUnavailable)
	case r.Method == http.MethodPut:
		grantMetadataToken(w)
	case r.FormValue("WebIdentityToken") == i.identity() && r.FormValue("RoleArn") == os.Getenv("AWS_ROLE_ARN"),
		r.FormValue("RoleArn") == "arn:role" && r.FormValue("ExternalId") == "edge" && strings.Contains(r.Header.Get("Authorization"), "="+i.identity()+"/"):
		fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials>
			<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>
			</Credentials></%[1]sResult></%[1]sResponse>`, r.FormValue("Action"), k.AccessKeyID, k.SecretAccessKey, k.SessionToken, expiry)
	case r.Method == http.MethodPost:
		answer(http.StatusBadRequest, "InvalidIdentityToken")(w, r)
	case strings.HasSuffix(r.URL.Path, "/worker"):
		fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":%q,"Token":%q,"Expiration":%q}`, k.AccessKeyID, k.SecretAccessKey, k.SessionToken, expiry)
	default:
		fmt.Fprint(w, "worker")
	}
}

func (i *issuer) store(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // a short body is the client's failure
	k := i.keys()
	switch {
	case r.Method == http.MethodPut && signedBy(r, k):
	case r.Method == http.MethodHead: // an untried store is asked before each write
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet && r.Header.Get("X-Amz-Security-Token") == k.SessionToken:
		fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
	default:
		answer(http.StatusBadRequest, "ExpiredToken")(w, r)
	}
}

// signedBy signs a presigned request again, from what arrived.
func signedBy(r *http.Request, k aws.Credentials) bool {
	query := r.URL.Query()
	at, _ := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	again, err := http.NewRequest(r.Method, "https://"+r.Host+r.URL.Path+"?X-Amz-Expires="+query.Get("X-Amz-Expires"), nil)
	if err != nil || time.Since(at).Abs() > time.Hour {
		return false
	}
	again.ContentLength = r.ContentLength
	for name := range strings.SplitSeq(query.Get("X-Amz-SignedHeaders"), ";") {
		if name != "host" && name != "content-length" {
			again.Header.Set(name, r.Header.Get(name))
		}
	}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableHeaderHoisting = true })
	signed, _, err := signer.PresignHTTP(r.Context(), k, again, "UNSIGNED-PAYLOAD", "s3", "us-east-1", at)
	return err == nil && signed == "https://"+r.Host+r.URL.RequestURI()
}

// connect points the environment at the issuer alone. publish rewrites the
// files that the source reads, if any.
func (i *issuer) connect(t *testing.T, source string) (put func() error, publish func()) {
	isolateCredentials(t, "", false)
	service, store := httptest.NewServer(http.HandlerFunc(i.issue)), httptest.NewTLSServer(http.HandlerFunc(i.store))
	t.Cleanup(service.Close)
	t.Cleanup(store.Close)
	publish = func() {}
	switch source {
	case "environment":
		t.Setenv("AWS_ACCESS_KEY_ID", i.keys().AccessKeyID)
		t.Setenv("AWS_SECRET_ACCESS_KEY", i.keys().SecretAccessKey)
		t.Setenv("AWS_SESSION_TOKEN", i.keys().SessionToken)
	case "file":
		publish = func() {
			k := i.keys()
			check(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), fmt.Appendf(nil,
				"[default]\naws_access_key_id=%s\naws_secret_access_key=%s\naws_session_token=%s\n", k.AccessKeyID, k.SecretAccessKey, k.SessionToken), 0o600))
		}
	case "role profile":
		writeAWSConfig(t, "[profile edge]\nrole_arn=arn:role\nexternal_id=edge\nsource_profile=base\n")
		publish = func() {
			check(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), fmt.Appendf(nil, "[base]\naws_access_key_id=%s\naws_secret_access_key=s\n", i.identity()), 0o600))
		}
		t.Setenv("AWS_PROFILE", "edge")
		t.Setenv("AWS_ENDPOINT_URL_STS", service.URL)
	case "credential process":
		file := filepath.Join(t.TempDir(), "the keys")
		writeAWSConfig(t, fmt.Sprintf("[default]\ncredential_process=cat %q\n", file))
		publish = func() {
			k := i.keys()
			check(t, os.WriteFile(file, fmt.Appendf(nil, `{"Version":1,"AccessKeyId":%q,"SecretAccessKey":%q,"SessionToken":%q,"Expiration":%q}`,
				k.AccessKeyID, k.SecretAccessKey, k.SessionToken, time.Now().Add(i.life).Format(time.RFC3339Nano)), 0o600))
		}
	case "web identity", "web identity without a role":
		file := filepath.Join(t.TempDir(), "token")
		publish = func() { check(t, os.WriteFile(file, []byte(i.identity()), 0o600)) }
		t.Setenv("AWS_ENDPOINT_URL_STS", service.URL)
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", file)
		if source == "web identity" {
			t.Setenv("AWS_ROLE_ARN", "arn:role")
		}
		t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	case "container role":
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.URL+"/worker")
	case "instance role":
		t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.URL+"/")
	}
	publish()
	roots := x509.NewCertPool()
	roots.AddCert(store.Certificate())
	s3 := must(storage.NewS3(storage.S3Config{Endpoint: store.URL, Roots: roots, Credentials: must(storage.AmbientCredentials(roots))(t)}))(t)
	t.Cleanup(s3.Close)
	return func() error {
		v := newVersion("a", 1, 100)
		put, err := s3.Destination(mockLocation).Prepare(t.Context(), v.write(nil))
		if err != nil {
			return err
		}
		return put(t.Context(), bytes.NewReader(v.data))
	}, publish
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

func TestSignedPutWithASessionTokenAndAfterRenewal(t *testing.T) {
	for _, source := range []string{"environment", "file", "role profile", "credential process", "web identity", "web identity without a role", "container role", "instance role"} {
		t.Run(source, func(t *testing.T) {
			i := &issuer{life: time.Second}
			put, publish := i.connect(t, source)
			check(t, put())
			i.serial.Store(10)
			if source == "environment" {
				wantKind(t, put(), storage.Unavailable)
				return
			}
			publish()
			eventually(t, "a write with the new keys", func() bool { return put() == nil })
		})
	}
}

func TestKeysAreKeptUntilTheyAreDue(t *testing.T) {
	i := &issuer{life: time.Hour}
	put, _ := i.connect(t, "web identity")
	check(t, put())
	if n := i.asked.Load(); n != 1 {
		t.Errorf("the token service was asked %d times", n)
	}
}

func TestHalfWrittenFileKeepsTheOldKeys(t *testing.T) {
	put, _ := new(issuer).connect(t, "file")
	for _, half := range []string{"", "[default]\n", "[default]\naws_acc"} {
		check(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(half), 0o600))
		check(t, put())
	}
}

func TestFailedRenewalIsAnOutage(t *testing.T) {
	i := &issuer{life: time.Second}
	put, _ := i.connect(t, "instance role")
	i.broken.Store(true)
	eventually(t, "the keys to run out", func() bool { return put() != nil })
	if err := put(); storage.KindOf(err) != storage.Unavailable || storage.Misconfigured(err) || !strings.Contains(err.Error(), "not renewed") {
		t.Errorf("got %v, of kind %s", err, storage.KindOf(err))
	}
	i.broken.Store(false)
	eventually(t, "a write", func() bool { return put() == nil })
}
