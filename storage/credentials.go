package storage

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/kballard/go-shellquote"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

var (
	errNoCredentials = errors.New("no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
	errNoProfile     = errors.New("the shared credentials file has no keys for the profile")
)

// AmbientCredentials is the default credential chain. It returns what AWS's tools would use: keys from
// the environment, else the shared files, else a web identity, container or
// instance role. They renew themselves from the source that first gave them.
// It never falls back to anonymous access, nor skips a source that is configured
// but broken, since the next would be another identity.
//
// A token service must have a certificate from roots; nil means the system's.
func AmbientCredentials(roots *x509.CertPool) (*credentials.Credentials, error) {
	a, err := readAWSSettings(roots)
	if err != nil {
		return nil, err
	}
	return a.credentials()
}

func (a *awsSettings) credentials() (*credentials.Credentials, error) {
	environment := new(credentials.EnvAWS)
	switch value, _ := environment.RetrieveWithCredContext(nil); {
	case value.AccessKeyID != "" && value.SecretAccessKey != "":
		return credentials.New(environment), nil
	case value.AccessKeyID != "":
		return nil, errors.New("the environment has an access key but no secret key: set AWS_SECRET_ACCESS_KEY")
	case value.SecretAccessKey != "":
		return nil, errors.New("the environment has a secret key but no access key: set AWS_ACCESS_KEY_ID")
	}

	// The SDK puts a web identity before every profile. Here it comes only before
	// a default profile that has no keys of its own, but assumes a role.
	named, webIdentity := os.Getenv("AWS_PROFILE") != "", a.env.WebIdentityTokenFilePath != ""
	if named || !webIdentity || a.profile.RoleARN == "" || hasOwnKeys(&a.profile) {
		found, err := newRenewer(a.readProfile, a.credentialsFile, a.configFile)
		if named || !errors.Is(err, errNoProfile) {
			return found, err
		}
	}

	var options []func(*config.LoadOptions) error
	var failure string
	switch {
	case webIdentity:
		// The SDK's chain insists on a role, which MinIO's token service does not need.
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
		failure = "no AWS credentials for the web identity: check AWS_WEB_IDENTITY_TOKEN_FILE, AWS_ROLE_ARN and the role's trust policy"
	case a.env.ContainerCredentialsRelativePath != "" || a.env.ContainerCredentialsEndpoint != "":
		failure = "no AWS credentials for the container: check the role of the task or pod"
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return nil, errNoCredentials
	default:
		failure = errNoCredentials.Error() + "; there is no role either"
	}
	loaded, err := a.load(options...)
	if err != nil {
		return nil, fmt.Errorf("%s (%w)", failure, err)
	}
	provider := loaded.Credentials
	if webIdentity {
		client := sts.NewFromConfig(loaded, func(o *sts.Options) {
			if endpoint := a.endpoint("STS"); endpoint != "" {
				o.BaseEndpoint = &endpoint
			}
		})
		provider = stscreds.NewWebIdentityRoleProvider(client, a.env.RoleARN, stscreds.IdentityTokenFile(a.env.WebIdentityTokenFilePath),
			func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = a.env.RoleSessionName })
	}
	return newRenewer(func() (credentials.Value, error) {
		value, err := retrieve(provider)
		if err != nil {
			return value, fmt.Errorf("%s (%w)", failure, err)
		}
		return value, nil
	})
}

// readProfile loads the shared files afresh, since the SDK would keep rotated keys.
func (a *awsSettings) readProfile() (value credentials.Value, err error) {
	loaded, err := a.load(config.WithSharedConfigProfile(a.profileName()),
		config.WithSharedCredentialsFiles([]string{a.credentialsFile}), config.WithSharedConfigFiles([]string{a.configFile}))
	switch profile := profileOf(loaded); {
	case err == nil && runsOnlyAProcess(profile) && runtime.GOOS != "windows":
		value, err = retrieve(processWithoutShell(profile.CredentialProcess))
	case err == nil && (profile.RoleARN != "" || profile.LoginSession != "" || hasOwnKeys(profile)):
		value, err = retrieve(loaded.Credentials)
	case err == nil || errors.As(err, new(config.SharedConfigProfileNotExistError)) && !errors.As(err, new(config.SharedConfigAssumeRoleError)):
		return a.readSkippedKeys()
	case errors.As(err, new(config.AssumeRoleTokenProviderNotSetError)):
		// Tools that ask for the code store the role's temporary keys in the profile.
		if stored, err := a.readSkippedKeys(); err == nil && stored.SessionToken != "" {
			return stored, nil
		}
		err = errors.New("it has mfa_serial, and chunkline cannot ask for a code; use credential_process or temporary keys")
	}
	if err != nil {
		return value, fmt.Errorf("no AWS credentials from the profile %q in %s or %s: %w", a.profileName(), a.credentialsFile, a.configFile, err)
	}
	return value, nil
}

// readSkippedKeys is for a profile in which the SDK found nothing. The SDK skips
// a file that it cannot open, a line that it cannot parse and a section behind a
// byte-order mark, and would go on to the machine's role. minio-go's reader
// reports the first two and reads the third.
func (a *awsSettings) readSkippedKeys() (credentials.Value, error) {
	absent := fmt.Errorf("no AWS credentials: %w %q; add them to %s", errNoProfile, a.profileName(), a.credentialsFile)
	if fileVersions([]string{a.credentialsFile, a.configFile}) == "" {
		return credentials.Value{}, absent
	}
	value, err := (&credentials.FileAWSCredentials{Profile: a.profileName()}).RetrieveWithCredContext(nil)
	switch {
	case err == nil && value.AccessKeyID != "":
		return value, nil
	case err == nil || strings.HasPrefix(err.Error(), "section "):
		return value, absent
	case errors.As(err, new(*os.PathError)):
		return value, fmt.Errorf("no AWS credentials: %w", err)
	}
	// The parser's errors quote the line, which may be the secret key's.
	return value, fmt.Errorf("no AWS credentials: %s or %s is malformed; write [PROFILE], then lines of NAME = VALUE", a.credentialsFile, a.configFile)
}

func profileOf(loaded aws.Config) *config.SharedConfig {
	for _, source := range loaded.ConfigSources {
		if profile, ok := source.(config.SharedConfig); ok {
			return &profile
		}
	}
	return new(config.SharedConfig)
}

// runsOnlyAProcess reports whether credential_process has nothing that the SDK ranks above it, and no role after it.
func runsOnlyAProcess(p *config.SharedConfig) bool {
	return p.CredentialProcess != "" && !p.Credentials.HasKeys() && p.RoleARN+p.SSOSessionName+p.SSOStartURL+p.LoginSession == ""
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

// hasOwnKeys reports whether a profile yields keys without the help of another.
func hasOwnKeys(p *config.SharedConfig) bool {
	return p.Credentials.HasKeys() || p.CredentialProcess != "" || p.SSOSessionName != "" || p.SSOStartURL != "" || p.SourceProfileName == p.Profile
}

// retrieve bypasses the SDK's cache, since the renewer decides when keys are due.
func retrieve(provider aws.CredentialsProvider) (credentials.Value, error) {
	if cache, ok := provider.(*aws.CredentialsCache); ok {
		cache.Invalidate()
	}
	keys, err := provider.Retrieve(context.Background())
	switch {
	case err != nil && strings.Contains(err.Error(), "parse failed of process output"):
		// The SDK's error quotes the output, which holds the secret key.
		return credentials.Value{}, errors.New("credential_process printed something other than the JSON of keys")
	case err != nil:
		return credentials.Value{}, err
	case !keys.HasKeys():
		return credentials.Value{}, errors.New("the answer holds no keys")
	}
	value := credentials.Value{AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, SignerType: credentials.SignatureV4}
	if keys.CanExpire {
		value.Expiration = keys.Expires
	}
	return value, nil
}
