package s3_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"chunkline/storage/s3"
)

func TestAmbientCredentials(t *testing.T) {
	const printed = `{"Version":1,"AccessKeyId":"process","SecretAccessKey":"s"}`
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
		{name: "half a key", env: []string{"AWS_ACCESS_KEY_ID=env"}, file: file, key: "file"},
		{name: "a misspelt profile", env: []string{"AWS_PROFILE=otter"}, file: file, role: true, err: "otter"},
		{name: "roles switched off", env: []string{"AWS_EC2_METADATA_DISABLED=TRUE"}, role: true, err: "no AWS credentials"},
		{name: "a broken file gives no keys", file: "[default]\naws_secret_access_key hunter2\n", err: "no AWS credentials", asksRole: true},
		{name: "a misspelt profile beside keys", env: []string{"AWS_ACCESS_KEY_ID=env", "AWS_SECRET_ACCESS_KEY=s", "AWS_PROFILE=otter"}, err: "otter"},
		{name: "a default profile without keys", file: "[default]\nregion=eu-west-1\n", role: true, key: "role", asksRole: true},
		{name: "a named profile without keys", env: []string{"AWS_PROFILE=other"}, file: "[other]\nregion=eu-west-1\n", role: true, key: "role", asksRole: true},
		{name: "half a key in the file", file: "[default]\naws_access_key_id=file\n", role: true, err: "partial credentials"},
		{name: "a role without its source", file: "[default]\nrole_arn=arn:role\nsource_profile=otter\n", role: true, err: "otter"},
		{name: "a role with MFA", file: "[default]\nrole_arn=arn:role\nsource_profile=other\nmfa_serial=1\n[other]\naws_access_key_id=a\naws_secret_access_key=s\n", role: true, err: "MFA"},
		{name: "indents, quotes and CRLF", file: "[default]\r\n  aws_access_key_id = \"file\" \r\n  aws_secret_access_key = s\r\n", key: "file"},
		{name: "colons and comments", file: "; keys\n[default] # mine\naws_access_key_id: file # new\naws_secret_access_key: s\n", key: "file"},
		{name: "a process that fails", file: "[default]\ncredential_process=sh -c 'exit 3'\n", role: true, err: "exit status 3"},
		{name: "a process that prints no JSON", file: "[default]\ncredential_process=echo hunter2\n", role: true, err: "other than the JSON"},
		{name: "a process needs no shell", env: []string{"PATH="}, file: "[default]\ncredential_process=/bin/echo '" + printed + "'\n", role: true, key: "process"},
		{name: "keys come before a process", file: "[default]\naws_access_key_id=file\naws_secret_access_key=s\ncredential_process=false\n", key: "file"},
		{name: "the other name of AWS_PROFILE", env: []string{"AWS_DEFAULT_PROFILE=other"}, file: file, key: "profile"},
		{name: "never anonymous", err: "no AWS credentials", asksRole: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			asked := isolateCredentials(t, c.file, c.role)
			for _, setting := range c.env {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			found, err := s3.Ambient("", nil)
			if c.err != "" {
				if err == nil || !strings.Contains(err.Error(), c.err) || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("got %v, want an error with %q", err, c.err)
				}
			} else if key := must(must(found, err)(t).Credentials.GetWithContext(nil))(t).AccessKeyID; key != c.key {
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
			t.Setenv(name, "") // for the sake of its clean-up
			check(t, os.Unsetenv(name))
		}
	}
	asked = new(atomic.Bool)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		switch {
		case !role:
			http.NotFound(w, r)
		case r.Method == http.MethodPut:
			grantMetadataToken(w)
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

// grantMetadataToken answers the first step of IMDSv2.
func grantMetadataToken(w http.ResponseWriter) {
	w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
	fmt.Fprint(w, "token")
}

func TestWebIdentityComesBeforeAProfile(t *testing.T) {
	const keys = "aws_access_key_id=file\naws_secret_access_key=s\n"
	for file, want := range map[string]string{
		"[default]\n" + keys: "key0",
		"[other]\n" + keys:   "key0",
		"[default]\nrole_arn=arn:other\nsource_profile=other\n[other]\n" + keys: "key0",
	} {
		new(issuer).connect(t, "web identity")
		check(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(file), 0o600))
		if got := must(must(s3.Ambient("", nil))(t).Credentials.GetWithContext(nil))(t).AccessKeyID; got != want {
			t.Errorf("with %q the access key is %q, want %q", file, got, want)
		}
	}
}

func TestAmbientEndpointAndRegion(t *testing.T) {
	const (
		profile  = "region=eu-west-1\nendpoint_url=http://profile\n"
		services = profile + "services=own\n[services own]\ns3 =\n  endpoint_url = http://section\n"
	)
	const otherKeys = "AWS_PROFILE= AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=s"
	for _, c := range []struct{ profile, env, flag, endpoint, region string }{
		{},
		{profile: "[default]\n" + profile, env: otherKeys, endpoint: "http://profile", region: "eu-west-1"},
		{profile: "[default]\n" + profile, env: otherKeys, flag: "http://flag", endpoint: "http://flag"},
		{profile: profile, endpoint: "http://profile", region: "eu-west-1"},
		{profile: services, endpoint: "http://section", region: "eu-west-1"},
		{profile: services, env: "AWS_ENDPOINT_URL=http://all AWS_DEFAULT_REGION=garage", endpoint: "http://all", region: "garage"},
		{profile: services, env: "AWS_ENDPOINT_URL=http://all AWS_ENDPOINT_URL_S3=http://s3 AWS_REGION=auto", endpoint: "http://s3", region: "auto"},
		{profile: services, env: "AWS_ENDPOINT_URL_S3=http://s3", flag: "http://flag", endpoint: "http://flag", region: "eu-west-1"},
		{profile: profile, env: "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true"},
		{profile: "region=eu-west-1\n"}, // AWS is asked for the bucket's
		{profile: "region=us-gov-west-1\n", region: "us-gov-west-1"},
	} {
		isolateCredentials(t, "[edge]\naws_access_key_id=file\naws_secret_access_key=s\n", false)
		writeAWSConfig(t, "[profile edge]\n"+c.profile)
		for _, setting := range strings.Fields("AWS_PROFILE=edge " + c.env) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
		}
		if got := must(s3.Ambient(c.flag, nil))(t); got.Endpoint != c.endpoint || got.Region != c.region {
			t.Errorf("%+v: got %q in %q", c, got.Endpoint, got.Region)
		}
	}
}

func writeAWSConfig(t *testing.T, text string) {
	file := filepath.Join(t.TempDir(), "config")
	check(t, os.WriteFile(file, []byte(text), 0o600))
	t.Setenv("AWS_CONFIG_FILE", file)
}
