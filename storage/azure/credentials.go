package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"chunkline/storage/internal/remote"
)

// The variables that the Azure CLI reads.
const (
	envConnectionString = "AZURE_STORAGE_CONNECTION_STRING"
	envAccount          = "AZURE_STORAGE_ACCOUNT"
	envEndpoint         = "AZURE_STORAGE_SERVICE_ENDPOINT"
	envKey              = "AZURE_STORAGE_KEY"
	envSAS              = "AZURE_STORAGE_SAS_TOKEN"
)

// Config says how to reach a storage account. The first of ConnectionString, Key and SAS that is set
// is used, and without any the SDK's default credentials.
type Config struct {
	ConnectionString  string
	Account, Endpoint string // the endpoint is a URL, and defaults to the account's in the public cloud
	Key, SAS          string
}

// Ambient returns the configuration in the environment. An account or endpoint that is not empty overrides it.
func Ambient(account, endpoint string) (Config, error) {
	get := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	if get(envConnectionString) != "" && account+endpoint != "" {
		return Config{}, errors.New(envConnectionString + " names the account; unset it, or leave out --azure-account and --azure-endpoint")
	}
	return Config{
		ConnectionString: get(envConnectionString),
		Account:          cmp.Or(account, get(envAccount), get(envAccount+"_NAME")),
		Endpoint:         cmp.Or(endpoint, get(envEndpoint)),
		Key:              cmp.Or(get(envKey), get(envAccount+"_KEY")),
		SAS:              get(envSAS),
	}, nil
}

var accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)

// endpoint returns the URL of the account's blob service. No error repeats it, since it may have a token.
func (c Config) endpoint() (*url.URL, error) {
	switch {
	case c.Account == "" && (c.Endpoint == "" || c.Key != ""):
		return nil, errors.New("no storage account is named; give --azure-account, or set " + envAccount + " or " + envConnectionString)
	case c.Account != "" && !accountName.MatchString(c.Account):
		return nil, errors.New("--azure-account or " + envAccount + ": an account's name has 3 to 24 lower-case letters and digits")
	}
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, "https://"+c.Account+".blob.core.windows.net"))
	if err != nil || !isHTTP(endpoint) || endpoint.RawQuery != "" {
		return nil, errors.New("--azure-endpoint or " + envEndpoint + ": is not of the form http[s]://HOST[:PORT][/ACCOUNT]; a token goes in " + envSAS)
	}
	return endpoint, nil
}

func isHTTP(u *url.URL) bool {
	return u.Host != "" && u.User == nil && (u.Scheme == "http" || u.Scheme == "https")
}

// connect returns the account's client, and whether it logs in with Microsoft Entra ID.
func (c Config) connect(t *transport) (_ *service.Client, entra bool, _ error) {
	options := &service.ClientOptions{ClientOptions: t.options()}
	if c.ConnectionString != "" {
		account, err := service.NewClientFromConnectionString(c.ConnectionString, options)
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", envConnectionString, err)
		}
		if endpoint, err := url.Parse(account.URL()); err != nil || !isHTTP(endpoint) {
			return nil, false, errors.New(envConnectionString + ": its endpoint is no http or https URL")
		}
		return account, false, nil
	}
	endpoint, err := c.endpoint()
	if err != nil {
		return nil, false, err
	}
	switch {
	case c.Key != "":
		key, err := service.NewSharedKeyCredential(c.Account, c.Key)
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", envKey, err)
		}
		account, err := service.NewClientWithSharedKeyCredential(endpoint.String(), key, options)
		return account, false, err
	case c.SAS != "":
		token, err := url.ParseQuery(strings.TrimPrefix(c.SAS, "?"))
		if err != nil || !token.Has("sig") || !token.Has("sv") {
			return nil, false, errors.New(envSAS + ": is not of the form sv=VERSION&sig=SIGNATURE, with its other fields")
		}
		account, err := service.NewClientWithNoCredential(endpoint.String()+"?"+strings.TrimPrefix(c.SAS, "?"), options)
		return account, false, err
	case endpoint.Scheme != "https":
		return nil, false, errors.New("the default credentials need an https endpoint; use one, or set " + envKey + " or " + envSAS)
	}
	// The token service gets the bare transport, since its dates are not the store's.
	chain, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
		ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: t.base}},
	})
	if err != nil {
		return nil, false, err
	}
	account, err := service.NewClient(endpoint.String(), tokens{chain}, options)
	return account, true, err
}

var errNoToken = errors.New("the default credentials give no token")

// tokens marks a failure to get a token, after which the store has seen no request.
type tokens struct{ source azcore.TokenCredential }

func (t tokens) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	ctx, cancel := context.WithTimeout(ctx, remote.StallTimeout)
	defer cancel()
	token, err := t.source.GetToken(ctx, options)
	if err != nil {
		return token, fmt.Errorf("%w: %s", errNoToken, strings.Join(strings.Fields(err.Error()), " "))
	}
	return token, nil
}
