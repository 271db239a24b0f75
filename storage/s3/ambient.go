package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Ambient returns the credentials, endpoint and region that the AWS SDK finds in the environment
// and the shared files. The credentials renew themselves, and are never anonymous. An endpoint that
// is not empty takes the place of the SDK's. The CAs in ca are trusted for token services too.
func Ambient(endpoint string, ca []byte) (Config, error) {
	keys := &renewer{ca: ca}
	loaded, err := keys.renew()
	if err != nil {
		return Config{}, fmt.Errorf("no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or check the role (%w)", err)
	}
	env, profile := sourceOf[config.EnvConfig](loaded), sourceOf[config.SharedConfig](loaded)
	// The SDK leaves the endpoints of single services to their clients, whose order this follows.
	variable, _, _ := env.GetServiceBaseEndpoint(context.Background(), "S3")    // it cannot fail
	section, _, _ := profile.GetServiceBaseEndpoint(context.Background(), "S3") // nor can this
	ofProfile := cmp.Or(section, profile.BaseEndpoint)
	if !aws.ToBool(cmp.Or(env.IgnoreConfiguredEndpoints, profile.IgnoreConfiguredEndpoints)) {
		endpoint = cmp.Or(endpoint, variable, env.BaseEndpoint, ofProfile)
	}
	switch {
	case endpoint == "" && standardPartition.MatchString(profile.Region):
		// The profile's region is a default for all services, and the bucket may be in
		// another. AWS tells a bucket's region, but only within one partition.
		profile.Region = ""
	case endpoint != "" && endpoint != ofProfile && env.SharedConfigProfile == "" && env.Credentials.HasKeys():
		// A default profile that gives neither the keys nor the endpoint is about another store.
		profile.Region = ""
	}
	return Config{Endpoint: endpoint, Region: cmp.Or(env.Region, profile.Region), Credentials: credentials.New(keys), CA: ca}, nil
}

var standardPartition = regexp.MustCompile(`^(us|eu|ap|sa|ca|me|af|il|mx)-[a-z]+-\d+$`)

// sourceOf returns the environment or the profile, as the SDK has read it.
func sourceOf[T config.EnvConfig | config.SharedConfig](loaded aws.Config) (found T) {
	for _, source := range loaded.ConfigSources {
		if found, ok := source.(T); ok {
			return found
		}
	}
	return found
}

// loadConfig makes no request.
func loadConfig(ca []byte) (aws.Config, error) {
	// The store's own client would take these services' clocks for the store's.
	client := awshttp.NewBuildableClient().WithTimeout(10 * time.Second).
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 2 * time.Second }).
		WithTransportOptions(func(t *http.Transport) {
			t.Proxy, t.DisableKeepAlives, t.TLSClientConfig = proxyUnlessMetadata, true, &tls.Config{RootCAs: systemRootsWith(ca)}
		})
	return config.LoadDefaultConfig(context.Background(), func(o *config.LoadOptions) error {
		o.HTTPClient, o.Logger = client, logging.Nop{}
		o.EndpointCredentialOptions = func(o *endpointcreds.Options) { o.HTTPClient = client }
		o.DefaultRegion = "us-east-1"                       // of the token service
		o.DefaultsModeOptions.Mode = aws.DefaultsModeLegacy // "auto" would ask the metadata service
		o.CredentialsCacheOptions = func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 0 }
		// Requests to the store wait during a renewal, and the renewer tries again by itself.
		o.Retryer = func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.MaxBackoff = 2, 100*time.Millisecond })
		}
		if ca != nil {
			o.CustomCABundle = bytes.NewReader(ca) // in place of AWS_CA_BUNDLE
		}
		return nil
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
