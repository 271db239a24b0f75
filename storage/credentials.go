package storage

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// AmbientCredentials returns the credentials that AWS's tools would use: from
// the environment, else the shared file, else a web identity, container or
// instance role. Unlike minio-go's chain, it never goes on anonymously.
func AmbientCredentials() (*credentials.Credentials, error) {
	for _, provider := range []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}} {
		if value, err := provider.RetrieveWithCredContext(nil); err == nil && value.AccessKeyID != "" {
			if value.SecretAccessKey == "" {
				return nil, errors.New("the S3 credentials have an access key but no secret key")
			}
			return credentials.New(provider), nil
		}
	}
	// A role in place of the profile that was asked for would be another identity.
	if profile := os.Getenv("AWS_PROFILE"); profile != "" {
		return nil, fmt.Errorf("no S3 credentials: the shared credentials file has no keys for the profile %q", profile)
	}
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return nil, errNoCredentials
	}
	role := credentials.NewIAM(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"))
	if _, err := role.GetWithContext(nil); err != nil {
		return nil, fmt.Errorf("%w (no role either: %w)", errNoCredentials, err)
	}
	return role, nil
}

var errNoCredentials = errors.New("no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
