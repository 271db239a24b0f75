package storage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"chunkline/storage"
)

func TestAmbientCredentials(t *testing.T) {
	const file = "[default]\naws_access_key_id=file\naws_secret_access_key=s\n[other]\naws_access_key_id=profile\naws_secret_access_key=s\n"
	for _, c := range []struct {
		name, file string
		env        []string
		role       bool
		key, err   string
		asksRole   bool
	}{
		{name: "the environment first", env: []string{"AWS_ACCESS_KEY_ID=env", "AWS_SECRET_ACCESS_KEY=s"}, file: file, role: true, key: "env"},
		{name: "then the file", file: file, role: true, key: "file"},
		{name: "a profile", env: []string{"AWS_PROFILE=other"}, file: file, key: "profile"},
		{name: "then a role", role: true, key: "role", asksRole: true},
		{name: "half a key", env: []string{"AWS_ACCESS_KEY_ID=env"}, file: file, err: "no secret key"},
		{name: "a misspelt profile", env: []string{"AWS_PROFILE=otter"}, file: file, role: true, err: "otter"},
		{name: "roles switched off", env: []string{"AWS_EC2_METADATA_DISABLED=TRUE"}, role: true, err: "no AWS credentials"},
		{name: "a broken file is not passed over", file: "[default]\naws_secret_access_key s\n", role: true, err: "malformed"},
		{name: "never anonymous", err: "no role either", asksRole: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			asked := isolateCredentials(t, c.file, c.role)
			for _, setting := range c.env {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			found, err := storage.AmbientCredentials(nil)
			if c.err != "" {
				if err == nil || !strings.Contains(err.Error(), c.err) {
					t.Errorf("got %v, want an error with %q", err, c.err)
				}
			} else if key := must(must(found, err)(t).GetWithContext(nil))(t).AccessKeyID; key != c.key {
				t.Errorf("the access key is %q, want %q", key, c.key)
			}
			if asked.Load() != c.asksRole {
				t.Errorf("asked for a role: %t", asked.Load())
			}
		})
	}
}

// isolateCredentials clears the caller's AWS settings, and puts a file and a
// metadata service of the test's own in their place.
func isolateCredentials(t *testing.T, file string, role bool) (asked *atomic.Bool) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	asked = new(atomic.Bool)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		switch {
		case !role:
			http.NotFound(w, r)
		case strings.HasSuffix(r.URL.Path, "/security-credentials/worker"):
			fmt.Fprint(w, `{"Code":"Success","AccessKeyId":"role","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}`)
		default:
			fmt.Fprint(w, "worker")
		}
	}))
	t.Cleanup(service.Close)
	home := t.TempDir()
	check(t, os.WriteFile(filepath.Join(home, "credentials"), []byte(file), 0o600))
	t.Setenv("HOME", home)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(home, "credentials"))
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.URL)
	return asked
}
