package storage

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

var (
	errNoCredentials = errors.New("no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
	errNoProfile     = errors.New("the shared credentials file has no keys for the profile")
)

// AmbientCredentials returns the credentials that AWS's tools would use: from
// the environment, else the shared file, else a web identity, container or
// instance role. They renew themselves from the source that first gave them.
// Unlike minio-go's chain, it never goes on anonymously, nor past a source that
// is set up and broken, since the next would be another identity.
//
// A token service must have a certificate from roots; nil means the system's.
func AmbientCredentials(roots *x509.CertPool) (*credentials.Credentials, error) {
	environment := new(credentials.EnvAWS)
	switch value, _ := environment.RetrieveWithCredContext(nil); {
	case value.AccessKeyID != "" && value.SecretAccessKey != "":
		return credentials.New(environment), nil
	case value.AccessKeyID != "":
		return nil, errors.New("the environment has an access key but no secret key: set AWS_SECRET_ACCESS_KEY")
	case value.SecretAccessKey != "":
		return nil, errors.New("the environment has a secret key but no access key: set AWS_ACCESS_KEY_ID")
	}

	// Not the store's client, which would take these services' clocks for the store's.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
	}
	via := &credentials.CredContext{Client: &http.Client{Transport: transport, Timeout: 10 * time.Second}}
	found, err := renewing(func() (credentials.Value, error) { return readProfile(via) }, sharedFiles()...)
	if !errors.Is(err, errNoProfile) || os.Getenv("AWS_PROFILE") != "" {
		return found, err
	}

	role, failure := new(credentials.IAM), ""
	switch {
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		role.Endpoint = cmp.Or(os.Getenv("AWS_ENDPOINT_URL_STS"), os.Getenv("AWS_ENDPOINT_URL"))
		failure = "no AWS credentials for the web identity: check AWS_WEB_IDENTITY_TOKEN_FILE, AWS_ROLE_ARN and the role's trust policy"
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "" || os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		transport.Proxy = nil
		failure = "no AWS credentials for the container: check the role of the task or pod"
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return nil, errNoCredentials
	default:
		transport.Proxy = nil
		role.Endpoint = strings.TrimRight(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/")
		failure = errNoCredentials.Error() + "; there is no role either"
	}
	return renewing(func() (credentials.Value, error) {
		value, err := role.RetrieveWithCredContext(via)
		if err == nil && value.AccessKeyID == "" {
			err = errors.New("the answer holds no keys")
		}
		if err != nil {
			return value, fmt.Errorf("%s (%w)", failure, err)
		}
		return value, nil
	})
}

func sharedFiles() []string {
	home, _ := os.UserHomeDir()
	return []string{
		cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), filepath.Join(home, ".aws", "credentials")),
		cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")),
	}
}

func readProfile(via *credentials.CredContext) (credentials.Value, error) {
	files := sharedFiles()
	absent := fmt.Errorf("no AWS credentials: %w %q; add them to %s", errNoProfile, cmp.Or(os.Getenv("AWS_PROFILE"), "default"), files[0])
	if stamp(files) == "" {
		return credentials.Value{}, absent
	}
	value, err := new(credentials.FileAWSCredentials).RetrieveWithCredContext(via)
	switch {
	case err == nil && value.AccessKeyID != "":
		return value, nil
	case err == nil || strings.HasPrefix(err.Error(), "section "):
		return value, absent
	}
	// The parser's errors quote the line, which may be the secret key's.
	for _, harmless := range []string{"profile ", "open ", "exec", "exit status", "cached SSO", "reading cached SSO", "fetching SSO"} {
		if strings.HasPrefix(err.Error(), harmless) {
			return value, fmt.Errorf("no AWS credentials from %s: %w", strings.Join(files, " or "), err)
		}
	}
	return value, fmt.Errorf("no AWS credentials: %s is malformed; write [PROFILE], then lines of NAME = VALUE", strings.Join(files, " or "))
}
