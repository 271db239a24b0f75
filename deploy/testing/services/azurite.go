package services

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
)

// AzureAccount is the one storage account of an Azurite.
const AzureAccount = "chunkline"

// Azure is a blob service to test against.
type Azure struct {
	Server string // a URL without a path
	Key    string
	// SAS, if set, is the token that chunkline gets in place of the key.
	SAS string

	http    *http.Client
	process *Process
}

// StartAzurite starts the blob service of Microsoft's emulator.
func StartAzurite(ctx context.Context, dir string) (*Azure, error) {
	return startAzurite(ctx, dir, "http", &http.Transport{})
}

// StartAzuriteWithOAuth starts one that speaks TLS, and takes any bearer token whose claims have the right form.
func StartAzuriteWithOAuth(ctx context.Context, dir string, ca *Certificate) (*Azure, error) {
	own, err := ca.Issue("azurite")
	if err != nil {
		return nil, err
	}
	trusting := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}
	return startAzurite(ctx, dir, "https", trusting, "--oauth", "basic", "--cert", own.CertFile, "--key", own.KeyFile)
}

func startAzurite(ctx context.Context, dir, scheme string, transport *http.Transport, flags ...string) (a *Azure, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start Azurite: %w", err)
		}
	}()
	node, err := installed("node/bin/node")
	if err != nil {
		return nil, err
	}
	script, err := installed("azurite/node_modules/azurite/dist/src/blob/main.js")
	if err != nil {
		return nil, err
	}
	if dir, err = makeDir(dir); err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	transport.DisableKeepAlives, transport.DisableCompression = true, true
	a = &Azure{Server: scheme + "://" + loopback(port), Key: base64.StdEncoding.EncodeToString([]byte(randomHex(32))), http: &http.Client{Transport: transport}}
	// By default it closes an idle connection after 5 seconds, and so now and then under a request.
	cmd := serverCommand(dir, node, append([]string{
		script, "--disableTelemetry", "--silent", "--blobHost", "127.0.0.1", "--blobPort", strconv.Itoa(port), "--blobKeepAliveTimeout", "120", "--location", dir,
	}, flags...)...)
	cmd.Env = append(cmd.Env, "AZURITE_ACCOUNTS="+AzureAccount+":"+a.Key)
	a.process, err = launch(ctx, cmd, func(ctx context.Context) error {
		_, err := a.account().GetProperties(ctx, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	return a, nil
}

// Stop kills the server and waits for it.
func (a *Azure) Stop() {
	if a.process != nil {
		a.process.Kill()
	}
}

// Endpoint is the URL of the account.
func (a *Azure) Endpoint() string { return a.Server + "/" + AzureAccount }

// Via is the same account behind another server, such as a proxy. Stopping it does nothing.
func (a *Azure) Via(server string) *Azure {
	return &Azure{Server: server, Key: a.Key, SAS: a.SAS, http: a.http}
}

// WithSAS is the same account for those who have only a SAS token for a container, with the given permissions.
func (a *Azure) WithSAS(container, permissions string) (*Azure, error) {
	query, err := sas.BlobSignatureValues{ContainerName: container, Permissions: permissions, ExpiryTime: time.Now().UTC().Add(time.Hour)}.SignWithSharedKey(a.credential())
	return &Azure{Server: a.Server, Key: a.Key, SAS: query.Encode(), http: a.http}, err
}

func (a *Azure) credential() *service.SharedKeyCredential {
	key, _ := service.NewSharedKeyCredential(AzureAccount, a.Key) // it is in base64
	return key
}

func (a *Azure) account() *service.Client {
	options := azcore.ClientOptions{Transport: a.http, Retry: policy.RetryOptions{MaxRetries: -1}}
	client, _ := service.NewClientWithSharedKeyCredential(a.Endpoint(), a.credential(), &service.ClientOptions{ClientOptions: options}) // the options are valid
	return client
}

// Container gives a client that has the key, tries each request once and keeps no connection open.
func (a *Azure) Container(name string) *container.Client { return a.account().NewContainerClient(name) }

// Env holds the NAME=value settings that point chunkline at the account. They leave the
// default credentials only the environment, so that those can never ask a metadata service.
func (a *Azure) Env() []string {
	secret := "AccountName=" + AzureAccount + ";AccountKey=" + a.Key
	if a.SAS != "" {
		secret = "SharedAccessSignature=" + a.SAS
	}
	return []string{"AZURE_STORAGE_CONNECTION_STRING=BlobEndpoint=" + a.Endpoint() + ";" + secret, AzureOffline}
}

// AzureOffline is the setting that keeps the Azure SDK from asking a metadata service or a command for credentials.
const AzureOffline = "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential"
