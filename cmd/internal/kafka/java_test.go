package kafka

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

func TestBootstrapServersMayNameTheirListener(t *testing.T) {
	s, err := ReadProperties(writeTemp(t, "bootstrap.servers=SASL_SSL://a.invalid:9093,b.invalid:9093,my-listener://[::1]:9093\n"), quiet)
	noError(t, err)
	if _, err := s.Options(); err != nil || !slices.Equal(s.Brokers, []string{"a.invalid:9093", "b.invalid:9093", "[::1]:9093"}) {
		t.Errorf("got %q, %v", s.Brokers, err)
	}
}

func TestTrustStoreWithoutAPasswordTakesAny(t *testing.T) {
	ca, _ := issue(t)
	data, err := pkcs12.Passwordless.EncodeTrustStore([]*x509.Certificate{ca.Leaf}, "")
	noError(t, err)
	s, err := ReadProperties(writeTemp(t, "security.protocol=SSL\nssl.truststore.password=changeit\nssl.truststore.location="+writeTemp(t, string(data))), quiet)
	if err != nil || len(s.TLS.CAs) != 1 || !s.TLS.CAs[0].Equal(ca.Leaf) {
		t.Errorf("got %d CAs, %v", len(s.TLS.CAs), err)
	}
}

// The key is from openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES, with the password "secret".
func TestKeyInAnOlderSchemeGetsAdviceThatSuitsJava(t *testing.T) {
	_, err := ReadProperties(writeTemp(t, "security.protocol=SSL\nssl.keystore.type=PEM\nssl.key.password=secret\nssl.keystore.location=testdata/pbe-sha1-3des.pem"), quiet)
	if !errors.Is(err, errKeyEncryption) {
		t.Errorf("got %v", err)
	}
}

func TestUnreadableCertificateLeavesTheLatestGoodOne(t *testing.T) {
	ca, first := issue(t)
	second, err := ca.Issue("renewed")
	noError(t, err)
	name := writeTemp(t, readText(t, first.KeyFile)+readText(t, first.CertFile))
	var fromFlags TLS
	noError(t, fromFlags.UseFiles("", name, name, quiet))
	s, err := ReadProperties(writeTemp(t, "security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location="+name), quiet)
	noError(t, err)
	for _, content := range []string{readText(t, second.KeyFile) + readText(t, second.CertFile), "half a fi"} {
		noError(t, os.WriteFile(name, []byte(content), 0o600))
		for _, latest := range []func() tls.Certificate{fromFlags.Certificate, s.TLS.Certificate} {
			if got := latest().Leaf; !got.Equal(second.Leaf) {
				t.Errorf("got the certificate of %s", got.Subject)
			}
		}
	}
}

// logIn returns the first message of a login with the properties.
func logIn(t *testing.T, properties string) (string, error) {
	s, err := ReadProperties(writeTemp(t, properties), quiet)
	noError(t, err)
	mechanism, err := s.mechanism()
	noError(t, err)
	_, sent, err := mechanism.Authenticate(t.Context(), "")
	return string(sent), err
}

func TestSecretReachesTheEndpointInTheFormThatItTakes(t *testing.T) {
	const raw, encoded, body = "a+b/c=", "a%2Bb%2Fc%3D", "body a+b/c="
	for _, c := range []struct {
		property, takes string
		want            []string
	}{
		{"", raw, []string{raw}},
		{"sasl.oauthbearer.header.urlencode=false", raw, []string{raw}},
		{"sasl.oauthbearer.header.urlencode=true", encoded, []string{encoded}},
		{"", encoded, []string{raw, encoded}},
		{"", body, []string{raw, encoded, body}},
	} {
		var got []string
		endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, secret, inHeader := r.BasicAuth()
			if !inHeader {
				secret = "body " + r.FormValue("client_secret")
			}
			if got = append(got, secret); secret != c.takes {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			grant(w, "granted")
		}))
		sent, err := logIn(t, oauthJAAS+`clientId=edge clientSecret="`+raw+"\";\nsasl.oauthbearer.token.endpoint.url="+endpoint.URL+"\n"+c.property)
		endpoint.Close()
		if !strings.Contains(sent, "Bearer granted") || !slices.Equal(got, c.want) {
			t.Errorf("%+v: the endpoint got %q, and the login %q, %v", c, got, sent, err)
		}
	}
}

func TestTokenEndpointWithATrustStoreOfItsOwn(t *testing.T) {
	ca, leaf := issue(t)
	other, _ := issue(t)
	endpoint := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { grant(w, "granted") }))
	endpoint.TLS = &tls.Config{Certificates: []tls.Certificate{leaf.Certificate}}
	endpoint.StartTLS()
	defer endpoint.Close()
	p12, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Leaf}, "${secret")
	noError(t, err)
	inline := bytes.ReplaceAll(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}), []byte("\n"), []byte(" "))
	for options, trusted := range map[string]bool{
		fmt.Sprintf(`oauth.ssl.truststore.location=%q oauth.ssl.truststore.password="${secret" oauth.ssl.truststore.type=pkcs12`, writeTemp(t, string(p12))): true,
		fmt.Sprintf(`oauth.ssl.truststore.certificates=%q oauth.ssl.truststore.type=PEM`, inline):                                                            true,
		fmt.Sprintf(`ssl.truststore.location=%q ssl.truststore.type=PEM`, ca.CertFile):                                                                       true,
		fmt.Sprintf(`oauth.ssl.truststore.location=%q oauth.ssl.truststore.type=PEM`, other.CertFile):                                                        false,
	} {
		sent, err := logIn(t, fmt.Sprintf("%soauth.client.id=edge oauth.client.secret=s oauth.token.endpoint.uri=%q %s;", oauthJAAS, endpoint.URL, options))
		if strings.Contains(sent, "Bearer granted") != trusted {
			t.Errorf("%s: sent %q, %v", options, sent, err)
		}
	}
}

func TestTokenLifetimeAsEndpointsWriteIt(t *testing.T) {
	for field, want := range map[string]time.Duration{
		`,"expires_in":3599.5`: 3599500 * time.Millisecond, `,"expires_in":"3600"`: time.Hour, `,"expires_in":null`: unknownLifetime, "": unknownLifetime,
	} {
		endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"access_token":"granted"%s}`, field) }))
		answer, failure := (&tokenSource{styles: Login{}.authStyles(), login: loginAt(endpoint.URL), client: endpoint.Client()}).fetch(t.Context())
		endpoint.Close()
		if failure != nil || answer.AccessToken != "granted" || answer.lifetime() != want {
			t.Errorf("%s: got %+v, %v", field, answer, failure)
		}
	}
}
