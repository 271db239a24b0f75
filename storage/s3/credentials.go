package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/kballard/go-shellquote"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// renewalBackoff keeps a source from being asked for every request while it fails, or while its keys are refused.
const renewalBackoff = time.Second

var (
	errRenewal = errors.New("the credentials ran out and were not renewed")
	errRotated = errors.New("the request was refused, and its credentials have since been replaced")
)

// renewer loads the AWS configuration again when four fifths of its keys' life have passed, or
// when it is told that they have expired. While that fails, it gives the keys that it has for as
// long as they last. credentials.Credentials serialises the calls.
type renewer struct {
	ca      []byte
	keys    aws.Credentials
	failure error // of the latest load
	loaded  time.Time
}

// renew returns the configuration that it has loaded.
func (r *renewer) renew() (aws.Config, error) {
	loaded, err := loadConfig(r.ca)
	var keys aws.Credentials
	if err == nil {
		keys, err = retrieve(loaded)
	}
	// For a file that is half written the SDK goes on to the machine's role, which is another identity.
	if err == nil && r.keys.HasKeys() && keys.Source != r.keys.Source {
		err = fmt.Errorf("%s has no keys any more", r.keys.Source)
	}
	// The time has no monotonic reading, which stands still while the machine sleeps.
	if r.failure, r.loaded = err, time.Now().Round(0); err == nil {
		r.keys = keys
	}
	return loaded, err
}

func (r *renewer) IsExpired() bool {
	return r.keys.CanExpire && (r.failure != nil || time.Until(r.keys.Expires) <= r.keys.Expires.Sub(r.loaded)/5)
}

func (r *renewer) Retrieve() (credentials.Value, error) {
	if time.Since(r.loaded).Abs() >= renewalBackoff {
		_, _ = r.renew() // it notes its failure
	}
	if r.failure != nil && r.keys.Expired() {
		return credentials.Value{}, fmt.Errorf("%w: %w", errRenewal, r.failure)
	}
	value := credentials.Value{AccessKeyID: r.keys.AccessKeyID, SecretAccessKey: r.keys.SecretAccessKey, SessionToken: r.keys.SessionToken, SignerType: credentials.SignatureV4}
	if r.keys.CanExpire {
		value.Expiration = r.keys.Expires
	}
	return value, nil
}

func (r *renewer) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return r.Retrieve()
}

// Latest returns the keys, after loading again those that do not expire, since only that shows
// whether their file was rotated. It is for a caller who cannot tell when keys are refused.
func Latest(keys *credentials.Credentials) (credentials.Value, error) {
	if value, err := keys.GetWithContext(nil); err != nil || !value.Expiration.IsZero() {
		return value, err
	}
	keys.Expire()
	return keys.GetWithContext(nil)
}

// renewIfRefused has the keys loaded again if a response objects to them. Garage answers an
// unknown key as it does a forbidden path. So a denial of keys that have since been replaced
// becomes errRotated, which fails no file.
func (t *transport) renewIfRefused(request *http.Request, status int, code string) error {
	switch {
	case slices.Contains(refusedKeys, code):
		t.keys.Expire()
	case status == http.StatusForbidden:
		signer := request.Header.Get("Authorization") + request.URL.Query().Get("X-Amz-Credential")
		if latest, err := Latest(t.keys); err == nil && !strings.Contains(signer, latest.AccessKeyID+"/") {
			return errRotated
		}
	}
	return nil
}

func retrieve(loaded aws.Config) (aws.Credentials, error) {
	provider := loaded.Credentials
	if aws.IsCredentialsProvider(provider, (*processcreds.Provider)(nil)) && runtime.GOOS != "windows" {
		provider = processWithoutShell(sourceOf[config.SharedConfig](loaded).CredentialProcess)
	}
	keys, err := provider.Retrieve(context.Background())
	switch {
	case err != nil && strings.Contains(err.Error(), "parse failed of process output"):
		// The SDK's error quotes the output, which holds the secret key.
		return keys, errors.New("credential_process printed something other than the JSON of keys")
	case err == nil && !keys.HasKeys():
		return keys, errors.New("the answer holds no keys")
	}
	return keys, err
}

// processWithoutShell runs credential_process as the AWS CLI does. The SDK would
// use sh, which the container image lacks, and give it the standard input, which
// may be a stream that is being sent.
func processWithoutShell(command string) aws.CredentialsProvider {
	return processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
		words, err := shellquote.Split(command)
		if err != nil || len(words) == 0 {
			return nil, errors.New("credential_process is not a program and its arguments; check its quotes")
		}
		cmd := exec.CommandContext(ctx, words[0], words[1:]...)
		cmd.Stderr = os.Stderr
		return cmd, nil
	}))
}
