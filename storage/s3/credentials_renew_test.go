package s3_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"flag"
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

	"chunkline/deploy/testing/services"
	"chunkline/storage"
	"chunkline/storage/s3"
)

// TestMain keeps every test from a real metadata service, unless it names a mock.
func TestMain(m *testing.M) {
	// The cases wait for their servers and for the client's pauses more than they compute. The command line may override this.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	folder, err := os.MkdirTemp("", "chunkline-s3-")
	if err = errors.Join(err, os.Setenv("AWS_EC2_METADATA_DISABLED", "true")); err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder) //nolint:errcheck // it is a temporary folder
	if shared, err = services.StartS3(context.Background(), folder); err != nil {
		panic(err)
	}
	defer shared.Stop()
	if err := shared.CreateBucket(context.Background(), bucket); err != nil {
		panic(err)
	}
	m.Run()
}

// Without a mock, the SDK refuses to ask for a role before it makes any request.
func TestNoTestReachesTheMetadataService(t *testing.T) {
	disabled := os.Getenv("AWS_EC2_METADATA_DISABLED")
	asked := isolateCredentials(t, "", true)
	t.Setenv("AWS_EC2_METADATA_DISABLED", disabled)
	if _, err := s3.Ambient("", nil); err == nil || asked.Load() {
		t.Errorf("got %v, and the mock was asked: %t", err, asked.Load())
	}
}

const keyLife = time.Hour

// issuer is a token service, a metadata service and a store, which takes only
// the keys that are current.
type issuer struct {
	serial atomic.Int32
	broken atomic.Bool
	denies bool // it answers wrong keys with AccessDenied
	config s3.Config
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
	k, expiry := i.keys(), time.Now().Add(keyLife).Format(time.RFC3339Nano)
	i.asked.Add(1)
	switch {
	case i.broken.Load():
		http.NotFound(w, r) // which the SDK does not wait to retry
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
	case i.denies:
		answer(http.StatusForbidden, "AccessDenied")(w, r)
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
	isolateCredentials(t, "", true)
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
				k.AccessKeyID, k.SecretAccessKey, k.SessionToken, time.Now().Add(keyLife).Format(time.RFC3339Nano)), 0o600))
		}
	case "web identity":
		file := filepath.Join(t.TempDir(), "token")
		publish = func() { check(t, os.WriteFile(file, []byte(i.identity()), 0o600)) }
		t.Setenv("AWS_ENDPOINT_URL_STS", service.URL)
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", file)
		t.Setenv("AWS_ROLE_ARN", "arn:role")
		t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	case "container role":
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.URL+"/worker")
	case "instance role":
		t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.URL+"/")
	}
	publish()
	i.config = must(s3.Ambient(store.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: store.Certificate().Raw})))(t)
	dest := open(t, mockURL, i.config)
	return func() error {
		v := newVersion("a", 1, 100)
		put, err := dest.Prepare(t.Context(), v.Write(nil))
		if err != nil {
			return err
		}
		return put(t.Context(), bytes.NewReader(v.Data))
	}, publish
}

func TestKeysAreRenewedBeforeTheyExpire(t *testing.T) {
	for _, source := range []string{"role profile", "credential process", "web identity", "container role", "instance role"} {
		t.Run(source, func(t *testing.T) {
			i := new(issuer)
			put, publish := i.connect(t, source)
			check(t, put())
			asked := i.asked.Load()
			s3.AgeKeys(i.config, keyLife/2)
			if check(t, put()); i.asked.Load() != asked {
				t.Error("the keys were renewed before they were due")
			}
			i.serial.Store(10)
			publish()
			s3.AgeKeys(i.config, keyLife/3)
			check(t, put())
		})
	}
}

func TestRefusedKeysAreAnOutageAndAreLoadedAgain(t *testing.T) {
	for _, source := range []string{"environment", "file", "role profile", "web identity"} {
		t.Run(source, func(t *testing.T) {
			i := new(issuer)
			put, publish := i.connect(t, source)
			check(t, put())
			i.serial.Store(10)
			publish()
			s3.AgeKeys(i.config, time.Minute)
			wantKind(t, put(), storage.Unavailable)
			if source == "environment" {
				wantKind(t, put(), storage.Unavailable)
			} else {
				check(t, put())
			}
		})
	}
}

// Garage answers an unknown key as it does a forbidden path.
func TestDenialOfKeysThatWereRotatedFailsNoFile(t *testing.T) {
	i := &issuer{denies: true}
	put, publish := i.connect(t, "file")
	check(t, put())
	i.serial.Store(10)
	s3.AgeKeys(i.config, time.Minute)
	wantKind(t, put(), storage.Refused)
	publish()
	s3.AgeKeys(i.config, time.Minute)
	wantKind(t, put(), storage.Unavailable)
	check(t, put())
}

func TestHalfWrittenFileKeepsTheOldKeys(t *testing.T) {
	i := new(issuer)
	put, _ := i.connect(t, "file")
	for _, half := range []string{"", "[default]\n", "[default]\naws_acc"} {
		check(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(half), 0o600))
		s3.AgeKeys(i.config, time.Minute)
		if key := must(s3.Latest(i.config.Credentials))(t).AccessKeyID; key != "key0" {
			t.Errorf("with the file at %q the key is %s", half, key)
		}
		check(t, put())
	}
}

func TestFailedRenewalIsAnOutage(t *testing.T) {
	i := new(issuer)
	put, _ := i.connect(t, "instance role")
	i.broken.Store(true)
	s3.AgeKeys(i.config, keyLife*9/10)
	check(t, put())
	s3.AgeKeys(i.config, keyLife)
	if err := put(); storage.KindOf(err) != storage.Unavailable || s3.Misconfigured(err) || !strings.Contains(err.Error(), "not renewed") {
		t.Errorf("got %v, of kind %s", err, storage.KindOf(err))
	}
	i.broken.Store(false)
	s3.AgeKeys(i.config, time.Minute)
	check(t, put())
}
