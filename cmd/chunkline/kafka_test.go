package main

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/deploy/services"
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

func TestReplacedPasswordFileIsUsed(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "password", "old")
	flags := kafkaFlags{SASLMechanism: "PLAIN", SASLUser: "edge", SASLPasswordFile: "password"}
	mechanism, err := flags.kafkaLogin()
	noError(t, err)
	writeFile(t, "password", "new")
	if _, sent, err := mechanism.Authenticate(t.Context(), ""); err != nil || string(sent) != "\x00edge\x00new" {
		t.Errorf("sent %q, %v", sent, err)
	}
}

func TestReplacedClientCertificateIsUsed(t *testing.T) {
	ca, _ := privateCA(t)
	old, err := ca.Issue("client")
	noError(t, err)
	flags := kafkaFlags{KafkaTLSCert: old.CertFile, KafkaTLSKey: old.KeyFile}
	config, err := flags.kafkaTLSConfig()
	noError(t, err)
	renewed, err := ca.Issue("client")
	noError(t, err)
	if shown, err := config.GetClientCertificate(nil); err != nil || !shown.Leaf.Equal(renewed.Leaf) {
		t.Errorf("the new certificate is not shown (%v)", err)
	}
}

func TestWrongKafkaSettings(t *testing.T) {
	sandbox(t)
	for flags, want := range map[string]string{
		"--sasl-user=a":                                      "--sasl-mechanism: is needed",
		"--sasl-mechanism=GSSAPI":                            "is none of",
		"--sasl-mechanism=PLAIN --sasl-user=a":               "--sasl-password-file",
		"--sasl-password=a --sasl-password-file=in/a.txt":    "beside",
		"--sasl-mechanism=AWS_MSK_IAM":                       "AWS_REGION",
		"--sasl-mechanism=AWS_MSK_IAM --sasl-user=a":         "leave out",
		"--kafka-tls-ca=in/a.txt":                            "no PEM certificate",
		"--kafka-tls-ca=missing":                             "--kafka-tls-ca",
		"--kafka-tls-cert=in/a.txt":                          "both or neither",
		"--kafka-tls-cert=in/a.txt --kafka-tls-key=in/a.txt": "unencrypted PEM key",
	} {
		wantOneLine(t, exitUsage, want, slices.Concat([]string{"send", "in"}, strings.Fields(flags))...)
	}
}

// signedForMSK checks a login with the AWS SDK's signer, which franz-go does not use.
func signedForMSK(t *testing.T, login []byte, keys aws.Credentials) bool {
	var sent struct {
		Host      string `json:"host"`
		Date      string `json:"x-amz-date"`
		Expires   string `json:"x-amz-expires"`
		Signature string `json:"x-amz-signature"`
	}
	if json.Unmarshal(login, &sent) != nil {
		return false
	}
	const emptyBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	at, _ := time.Parse("20060102T150405Z", sent.Date)
	target := &url.URL{Scheme: "https", Host: sent.Host, Path: "/", RawQuery: "Action=kafka-cluster%3AConnect&X-Amz-Expires=" + sent.Expires}
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}
	signed, _, err := v4.NewSigner().PresignHTTP(t.Context(), keys, request, emptyBody, "kafka-cluster", "eu-west-1", at)
	return err == nil && strings.HasSuffix(signed, "X-Amz-Signature="+sent.Signature)
}

func TestMSKIAM(t *testing.T) {
	sandbox(t)
	ca, server := privateCA(t)
	kafka := useBroker(t, kfake.TLS(server))
	keys := aws.Credentials{AccessKeyID: "key", SecretAccessKey: "secret", SessionToken: "token+/="}
	var logins atomic.Int32
	kafka.ControlKey(kmsg.SASLHandshake.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		kafka.KeepControl()
		return r.ResponseKind(), nil, r.(*kmsg.SASLHandshakeRequest).Mechanism == "AWS_MSK_IAM"
	})
	kafka.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		kafka.KeepControl()
		reply := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if signedForMSK(t, r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, keys) {
			reply.SASLAuthBytes = []byte(`{"version":"2020_10_22"}`)
			logins.Add(1)
		} else {
			reply.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return reply, nil, true
	})
	t.Setenv("CHUNKLINE_SASL_MECHANISM", "AWS_MSK_IAM")
	t.Setenv("AWS_REGION", "eu-west-1")
	wantOneLine(t, exitUsage, "AWS_ACCESS_KEY_ID", "send", "in")

	t.Setenv("AWS_ACCESS_KEY_ID", keys.AccessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", keys.SecretAccessKey)
	t.Setenv("AWS_SESSION_TOKEN", keys.SessionToken)
	wantOneLine(t, exitFailed, "not trusted", "send", "in") // so TLS is implied
	wantSent(t, "--kafka-tls-ca", ca.CertFile)
	if logins.Load() == 0 {
		t.Error("the file was sent without a login")
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	wantOneLine(t, exitFailed, "kafka-cluster:Connect", "send", "in", "--kafka-tls-ca", ca.CertFile)
}
