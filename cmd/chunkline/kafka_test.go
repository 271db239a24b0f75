package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"chunkline/cmd/internal/config"
	"chunkline/deploy/testing/services"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// privateCA returns an authority and the settings of a server that it vouches for.
func privateCA(t *testing.T) (*services.Certificate, *tls.Config) {
	ca, err := services.NewCA(t.TempDir())
	noError(t, err)
	server, err := ca.Issue("server")
	noError(t, err)
	return ca, &tls.Config{Certificates: []tls.Certificate{server.Certificate}, ClientCAs: ca.Pool()}
}

// useBroker replaces the sandbox's broker.
func useBroker(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	kafka, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	noError(t, err)
	t.Cleanup(kafka.Close)
	t.Setenv("CHUNKLINE_BROKERS", kafka.ListenAddrs()[0])
	return kafka
}

func wantSent(t *testing.T, flags ...string) {
	t.Helper()
	if status, stdout, stderr := invoke(t, append([]string{"send", "in"}, flags...)...); status != exitDone || !strings.Contains(stdout, "a.txt") {
		t.Errorf("%q: got %d, %q, %q", flags, status, stdout, stderr)
	}
}

func wantOneLine(t *testing.T, wantStatus int, want string, args ...string) {
	t.Helper()
	status, _, stderr := invoke(t, append(args, "--log-level=error")...)
	if status != wantStatus || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
		t.Errorf("%q: got %d, %q; want %d and one line with %q", args, status, stderr, wantStatus, want)
	}
}

// parseKafkaFlags returns a command line as it is understood, and an idle client with its options.
func parseKafkaFlags(t *testing.T, args ...string) (*cli, *kgo.Client) {
	t.Helper()
	root := new(cli)
	parser, err := kong.New(root, kong.PostBuild(config.NormalizeValues))
	noError(t, err)
	_, err = parser.Parse(args)
	noError(t, err)
	flags := map[string]*kafkaFlags{"send": &root.Send.kafkaFlags, "worker": &root.Worker.kafkaFlags}[args[0]]
	client, err := kgo.NewClient(append(flags.kafkaOptions(), kgo.DisableClientMetrics())...)
	noError(t, err)
	t.Cleanup(client.Close)
	return root, client
}

func TestKafkaOverMutualTLS(t *testing.T) {
	sandbox(t)
	ca, server := privateCA(t)
	server.ClientAuth = tls.RequireAndVerifyClientCert
	useBroker(t, kfake.TLS(server))
	client, err := ca.Issue("client")
	noError(t, err)
	wantSent(t, "--kafka-tls-ca", ca.CertFile, "--kafka-tls-cert", client.CertFile, "--kafka-tls-key", client.KeyFile)
	wantOneLine(t, exitFailed, "give --kafka-tls-cert", "send", "in", "--kafka-tls-ca", ca.CertFile)
	wantOneLine(t, exitFailed, "its CA in --kafka-tls-ca", "watch", "in", "--kafka-tls")
	wantOneLine(t, exitFailed, "wants TLS", "send", "in")
}

func TestKafkaLogin(t *testing.T) {
	sandbox(t)
	writeFile(t, "password", "pass word\r\n")
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		useBroker(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "edge", "pass word"))
		wantSent(t, "--sasl-mechanism", strings.ToLower(mechanism), "--sasl-user=edge", "--sasl-password-file=password", "--state-dir", t.TempDir())
		wantOneLine(t, exitFailed, "check --sasl-user", "send", "in", "--sasl-mechanism", mechanism, "--sasl-user=edge", "--sasl-password=wrong")
	}
	wantOneLine(t, exitFailed, "wants a login", "send", "in")
}

func TestSenderWaitsForTheTokenEndpoint(t *testing.T) {
	sandbox(t)
	kafka := useBroker(t)
	kafka.ControlKey(kmsg.SASLHandshake.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		kafka.KeepControl()
		return r.ResponseKind(), nil, r.(*kmsg.SASLHandshakeRequest).Mechanism == "OAUTHBEARER"
	})
	kafka.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		kafka.KeepControl()
		return r.ResponseKind(), nil, strings.Contains(string(r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), "Bearer granted")
	})
	var asked atomic.Int32
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); asked.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, `{"access_token":"granted","expires_in":3600}`)
	}))
	defer endpoint.Close()
	wantSent(t, "--sasl-mechanism=oauthbearer", "--sasl-user=edge", "--sasl-password=secret", "--sasl-oauth-token-url", endpoint.URL)
	if n := asked.Load(); n != 2 {
		t.Errorf("the endpoint had %d requests, want one after its outage", n)
	}
}

func TestReplacedPasswordFileIsUsed(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "password", "old")
	_, client := parseKafkaFlags(t, "send", "in", "--sasl-mechanism=PLAIN", "--sasl-user=edge", "--sasl-password-file=password")
	mechanism := client.OptValue(kgo.SASL).([]sasl.Mechanism)[0]
	writeFile(t, "password", "new")
	if _, sent, err := mechanism.Authenticate(t.Context(), "127.0.0.1:9092"); err != nil || string(sent) != "\x00edge\x00new" {
		t.Errorf("sent %q, %v", sent, err)
	}
}

func TestReplacedClientCertificateIsUsed(t *testing.T) {
	ca, _ := privateCA(t)
	old, err := ca.Issue("client")
	noError(t, err)
	_, client := parseKafkaFlags(t, "send", "in", "--kafka-tls-cert", old.CertFile, "--kafka-tls-key", old.KeyFile)
	tlsConfig := client.OptValue(kgo.DialTLSConfig).(*tls.Config)
	renewed, err := ca.Issue("client")
	noError(t, err)
	if shown, err := tlsConfig.GetClientCertificate(nil); err != nil || !shown.Leaf.Equal(renewed.Leaf) {
		t.Errorf("the new certificate is not shown (%v)", err)
	}
}

func TestWrongKafkaSettings(t *testing.T) {
	sandbox(t)
	for flags, want := range map[string]string{
		"--sasl-user=a":                                                "--sasl-mechanism: is needed",
		"--sasl-mechanism=NTLM":                                        "is none of",
		"--sasl-kerberos-keytab=a":                                     "must be GSSAPI",
		"--sasl-mechanism=GSSAPI --sasl-password=a":                    "takes no password",
		"--kafka-connect-rate=0.1":                                     "--kafka-connect-rate",
		"--kafka-connect-rate=NaN":                                     "--kafka-connect-rate",
		"--kafka-max-connections=-1":                                   "--kafka-max-connections",
		"--sasl-mechanism=PLAIN --sasl-user=a":                         "--sasl-password-file",
		"--sasl-password=a --sasl-password-file=in/a.txt":              "beside",
		"--sasl-mechanism=AWS_MSK_IAM":                                 "AWS_REGION",
		"--sasl-mechanism=AWS_MSK_IAM --sasl-user=a":                   "leave out",
		"--sasl-mechanism=OAUTHBEARER --sasl-user=a --sasl-password=b": "--sasl-oauth-token-url",
		"--sasl-mechanism=PLAIN --sasl-oauth-scope=a":                  "must be OAUTHBEARER",
		"--kafka-request-timeout=1ms":                                  "--kafka-request-timeout",
		"--command-config=missing":                                     "--command-config",
		"--kafka-tls-ca=in/a.txt":                                      "no PEM certificate",
		"--kafka-tls-ca=missing":                                       "--kafka-tls-ca",
		"--kafka-tls-cert=in/a.txt":                                    "both or neither",
		"--kafka-tls-cert=in/a.txt --kafka-tls-key=in/a.txt":           "unencrypted PEM key",
	} {
		wantOneLine(t, exitUsage, want, slices.Concat([]string{"send", "in"}, strings.Fields(flags))...)
	}
}
