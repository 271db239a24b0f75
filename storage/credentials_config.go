package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/smithy-go/logging"
)

// AmbientConfig returns the endpoint and region that AWS's tools would use, from
// the environment or else the profile, with [AmbientCredentials] and roots. An
// endpoint that is not empty takes the place of theirs.
func AmbientConfig(endpoint string, roots *x509.CertPool) (S3Config, error) {
	a, err := readAWSSettings(roots)
	if err != nil {
		return S3Config{}, err
	}
	c := S3Config{Endpoint: cmp.Or(endpoint, a.endpoint("S3")), Region: a.env.Region, Roots: roots}
	if c.Region == "" && a.profileRegionFits(c.Endpoint) {
		c.Region = a.profile.Region
	}
	c.Credentials, err = a.credentials()
	return c, err
}

// profileRegionFits reports whether requests to the endpoint are signed for the profile's region.
func (a *awsSettings) profileRegionFits(endpoint string) bool {
	if endpoint == "" {
		// The profile's region is a default for all services, and the bucket may be in
		// another. AWS tells a bucket's region, but only within one partition.
		return !standardPartition.MatchString(a.profile.Region)
	}
	// A default profile that gives neither the keys nor the endpoint is about another store.
	return os.Getenv("AWS_PROFILE") != "" || !a.env.Credentials.HasKeys() || endpoint == a.profileEndpoint("S3")
}

var standardPartition = regexp.MustCompile(`^(us|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-\d+$`)

// awsSettings is the AWS settings of the environment and the shared files.
type awsSettings struct {
	env                         config.EnvConfig
	profile                     config.SharedConfig // as it was at the start
	credentialsFile, configFile string
	roots                       *x509.CertPool
}

func readAWSSettings(roots *x509.CertPool) (*awsSettings, error) {
	env, err := config.NewEnvConfig()
	if err != nil {
		return nil, fmt.Errorf("read the AWS variables: %w", err)
	}
	a := &awsSettings{
		env: env, roots: roots,
		credentialsFile: cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename()),
		configFile:      cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename()),
	}
	// Keys in the environment need no profile. Without them, readProfile meets the same error.
	a.profile, _ = config.LoadSharedConfigProfile(context.Background(), a.profileName(), func(o *config.LoadSharedConfigOptions) {
		o.CredentialsFiles, o.ConfigFiles = []string{a.credentialsFile}, []string{a.configFile}
	})
	return a, nil
}

// profileName disregards AWS_DEFAULT_PROFILE, which the SDK would take, so that
// a variable that is set for other tools does not change a worker's identity.
func (a *awsSettings) profileName() string {
	return cmp.Or(os.Getenv("AWS_PROFILE"), config.DefaultSharedConfigProfile)
}

// endpoint follows the order of the SDK's clients.
func (a *awsSettings) endpoint(service string) string {
	if aws.ToBool(cmp.Or(a.env.IgnoreConfiguredEndpoints, a.profile.IgnoreConfiguredEndpoints)) {
		return ""
	}
	variable, _, _ := a.env.GetServiceBaseEndpoint(context.Background(), service) // it cannot fail
	return cmp.Or(variable, a.env.BaseEndpoint, a.profileEndpoint(service))
}

func (a *awsSettings) profileEndpoint(service string) string {
	section, _, _ := a.profile.GetServiceBaseEndpoint(context.Background(), service) // it cannot fail
	return cmp.Or(section, a.profile.BaseEndpoint)
}

// load has the SDK build its chain of providers. It makes no request, and reads
// only the shared files that the options name.
func (a *awsSettings) load(options ...func(*config.LoadOptions) error) (aws.Config, error) {
	client := a.httpClient()
	return config.LoadDefaultConfig(context.Background(), append([]func(*config.LoadOptions) error{
		config.WithSharedCredentialsFiles([]string{}),
		config.WithSharedConfigFiles([]string{}),
		config.WithHTTPClient(client),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = client }),
		config.WithEC2IMDSEndpoint(cmp.Or(a.env.EC2IMDSEndpoint, a.profile.EC2IMDSEndpoint)),
		config.WithDefaultRegion(cmp.Or(a.profile.Region, "us-east-1")), // of the token service
		config.WithDefaultsMode(aws.DefaultsModeLegacy),                 // "auto" would ask the metadata service
		config.WithLogger(logging.Nop{}),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 0 }),
		// Requests to the store wait during a renewal, and the renewer tries again by itself.
		config.WithRetryer(func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.MaxBackoff = 2, 100*time.Millisecond })
		}),
	}, options...)...)
}

// httpClient is not the store's client, which would take these services' clocks for the store's.
func (a *awsSettings) httpClient() *awshttp.BuildableClient {
	// The SDK adds AWS_CA_BUNDLE to the pool, so it gets a copy.
	var roots *x509.CertPool
	if a.roots != nil {
		roots = a.roots.Clone()
	}
	return awshttp.NewBuildableClient().WithTimeout(10 * time.Second).
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 2 * time.Second }).
		WithTransportOptions(func(t *http.Transport) {
			t.Proxy, t.DisableKeepAlives, t.TLSClientConfig = proxyUnlessMetadata, true, &tls.Config{RootCAs: roots}
		})
}

var metadataIPv6 = netip.MustParsePrefix("fd00:ec2::/32")

// proxyUnlessMetadata keeps requests for this machine's role from a proxy, which would get its own.
func proxyUnlessMetadata(r *http.Request) (*url.URL, error) {
	if address, err := netip.ParseAddr(r.URL.Hostname()); err == nil && (address.IsLinkLocalUnicast() || metadataIPv6.Contains(address)) {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}
