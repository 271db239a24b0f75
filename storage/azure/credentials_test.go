package azure_test

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chunkline/deploy/testing/services"
	"chunkline/storage"
	"chunkline/storage/azure"
	"chunkline/storage/storagetest"
)

// setEnv replaces the storage variables by NAME=value settings, whose names lack AZURE_STORAGE_.
func setEnv(t *testing.T, settings ...string) {
	for _, name := range []string{"CONNECTION_STRING", "ACCOUNT", "ACCOUNT_NAME", "SERVICE_ENDPOINT", "KEY", "ACCOUNT_KEY", "SAS_TOKEN"} {
		t.Setenv("AZURE_STORAGE_"+name, "")
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("AZURE_STORAGE_"+name, value)
	}
}

func openAmbient(location, account, endpoint string) (azure.Store, error) {
	config, err := azure.Ambient(account, endpoint)
	if err != nil {
		return azure.Store{}, err
	}
	return azure.Open(location, config)
}

// Opening makes no request, so these addresses are never reached.
func TestUsualVariables(t *testing.T) {
	const secret = "c2VjcmV0"
	for _, c := range []struct {
		env                     []string
		account, endpoint, want string
	}{
		{env: []string{"ACCOUNT=acme", "KEY=" + secret}, want: "https://acme.blob.core.windows.net/files"},
		{env: []string{"ACCOUNT_NAME=acme", "ACCOUNT_KEY=" + secret + "\n"}, account: "other", want: "https://other.blob.core.windows.net/files"},
		{env: []string{"ACCOUNT=acme", "SAS_TOKEN=?sv=1&sig=a%2Bb"}, want: "https://acme.blob.core.windows.net/files?sv=1&sig=a%2Bb"},
		{env: []string{"SERVICE_ENDPOINT=http://127.0.0.1:1/acme/", "SAS_TOKEN=sv=1&sig=a"}, want: "http://127.0.0.1:1/acme/files?sv=1&sig=a"},
		{env: []string{"ACCOUNT=other", "CONNECTION_STRING=AccountName=acme;AccountKey=" + secret + ";EndpointSuffix=example"}, want: "https://acme.blob.example/files"},
		{env: []string{"ACCOUNT=acme"}, want: "https://acme.blob.core.windows.net/files"},

		{want: "no storage account is named"},
		{env: []string{"KEY=" + secret}, endpoint: "http://127.0.0.1:1/acme", want: "no storage account is named"},
		{env: []string{"ACCOUNT=acme.example/"}, want: "3 to 24"},
		{env: []string{"ACCOUNT=acme", "KEY=" + secret + "!"}, want: "AZURE_STORAGE_KEY: "},
		{env: []string{"ACCOUNT=acme", "SAS_TOKEN=https://acme.example/files?sv=1&sig=" + secret}, want: "AZURE_STORAGE_SAS_TOKEN: is not of the form"},
		{endpoint: "https://acme.example/?sv=1&sig=" + secret, want: "a token goes in"},
		{endpoint: "http://127.0.0.1:1/acme", want: "need an https endpoint"},
		{env: []string{"CONNECTION_STRING=" + secret}, want: "AZURE_STORAGE_CONNECTION_STRING: "},
		{env: []string{"CONNECTION_STRING=BlobEndpoint=%;SharedAccessSignature=sig=" + secret}, want: "no http or https URL"},
		{env: []string{"CONNECTION_STRING=AccountName=acme;AccountKey=" + secret}, account: "other", want: "unset it"},
	} {
		setEnv(t, c.env...)
		switch store, err := openAmbient("az://files/in", c.account, c.endpoint); {
		case err == nil && store.Address() != c.want:
			t.Errorf("%+v leads to %s", c, store.Address())
		case err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), secret)):
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestParseLocation(t *testing.T) {
	for text, want := range map[string]string{
		"az://files": "az://files", "az://files/a b/%41//": "az://files/a b/%41", "az://$web/x": "az://$web/x", "az://files/.chunkline": "az://files/.chunkline",
		"az://Files": "lower-case", "az://a--b": "single hyphens", "az://ab": "3 to 63", "az://acme.blob.core.windows.net/files": "--azure-account",
		"azure://files": "not of the form az://", "az://files/a//b": "empty segment", `az://files/a\b`: "backslash",
		"az://files?sv=1&sig=hush": "takes no key", "az://acme:hush@files": "takes no key",
	} {
		switch at, err := azure.ParseLocation(text); {
		case err == nil && at.String() != want, err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush")):
			t.Errorf("%s gives %v and %v, want %s", text, at, err, want)
		}
	}
}

// tokenService stands in for Microsoft Entra ID. The tenant "adfs" keeps the SDK from asking Microsoft about its address.
func tokenService(t *testing.T, certificate tls.Certificate, assertion string) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		base, now := "https://"+r.Host+"/adfs", time.Now().Unix()
		claims := fmt.Appendf(nil, `{"aud":"https://storage.azure.com","iss":"https://sts.windows.net/t/","oid":"o","tid":"t","iat":%d,"nbf":%[1]d,"exp":%d}`, now-60, now+3600)
		encode := base64.RawURLEncoding.EncodeToString
		switch {
		case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
			_ = json.NewEncoder(w).Encode(map[string]string{"token_endpoint": base + "/token", "authorization_endpoint": base + "/authorize", "issuer": base})
		case r.FormValue("client_assertion") == assertion:
			fmt.Fprintf(w, `{"token_type":"Bearer","expires_in":3600,"access_token":"%s.%s.c2ln"}`, encode([]byte(`{"alg":"RS256"}`)), encode(claims))
		default:
			http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
		}
	}))
	return startTLS(t, server, certificate)
}

func startTLS(t *testing.T, server *httptest.Server, certificate tls.Certificate) *httptest.Server {
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestWorkloadIdentity(t *testing.T) {
	needRealServices(t)
	ca := must(services.NewCA(t.TempDir()))(t)
	own := must(ca.Issue("mock"))(t).Certificate
	server := must(services.StartAzuriteWithOAuth(t.Context(), t.TempDir(), ca))(t)
	t.Cleanup(server.Stop)
	must(server.Container("files").Create(t.Context(), nil))(t)

	var mayDelegate atomic.Bool
	var keys, signedCommits atomic.Int32
	behind := must(url.Parse(server.Server))(t)
	forward := &httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}, DisableKeepAlives: true},
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(behind); r.Out.Host = r.In.Host },
	}
	front := startTLS(t, httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Get("comp") == "userdelegationkey" && !mayDelegate.Load():
			w.Header().Set("X-Ms-Error-Code", "AuthorizationPermissionMismatch")
			w.WriteHeader(http.StatusForbidden)
			return
		case query.Get("comp") == "userdelegationkey":
			keys.Add(1)
		case query.Get("comp") == "blocklist" && query.Has("skoid"):
			signedCommits.Add(1)
		}
		forward.ServeHTTP(w, r)
	})), own)

	// These are the variables that Azure's webhook gives a pod.
	tokenFile := filepath.Join(t.TempDir(), "token")
	t.Setenv("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential")
	t.Setenv("AZURE_AUTHORITY_HOST", tokenService(t, own, "the pod's token").URL)
	t.Setenv("AZURE_TENANT_ID", "adfs")
	t.Setenv("AZURE_CLIENT_ID", "workers")
	t.Setenv("AZURE_FEDERATED_TOKEN_FILE", tokenFile)
	setEnv(t)
	open := func(assertion string) *fixture {
		check(t, os.WriteFile(tokenFile, []byte(assertion), 0o600))
		store := must(openAmbient("az://files", "", strings.Replace(front.URL, "127.0.0.1", services.AzureAccount+".localhost", 1)))(t)
		store.StayOnLoopback(ca.Pool())
		t.Cleanup(store.Close)
		return &fixture{T: t, Store: store, target: store.Target(false)}
	}

	if permanent, err := open("another").Setup(t.Context()); permanent || storage.KindOf(err) != storage.Unavailable || !strings.Contains(err.Error(), "give no token") {
		t.Errorf("a refused login gives %v (permanent: %t)", err, permanent)
	}
	for i, delegates := range []bool{false, true} {
		mayDelegate.Store(delegates)
		f := open("the pod's token")
		found := must(f.Try(t.Context(), both))(t)
		file := storagetest.NewVersion("a", byte(i), 1000)
		f.publish(file)
		kept := must(f.target.Keep(t.Context(), storage.Lease{}, "a", f.stat("a"), storage.Beside))(t)
		if storagetest.WantPublished(t, f.Store, file); !bytes.Equal(f.read(kept), file.Data) {
			t.Error("the kept file has other bytes")
		}
		if found.Weaker() || strings.Contains(found.P2.Sentence, "can sign no SAS") == delegates || signedCommits.Load() > 0 != delegates || keys.Load() != int32(i) {
			t.Errorf("with delegation %t: %d keys, %d signed commits, and %+v", delegates, keys.Load(), signedCommits.Load(), found.P2)
		}
	}
}
