package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// No client is made, so no name is looked up.
func TestSecretsLeaveTheMachineOnlyOverTLS(t *testing.T) {
	const remote = "kafka.invalid:9092"
	for _, c := range []struct {
		mechanism, broker, tokenURL string
		tls, accepted, refused      bool
	}{
		{mechanism: "PLAIN", broker: remote, refused: true},
		{mechanism: "PLAIN", broker: "localhost.invalid:9092", refused: true},
		{mechanism: "PLAIN", broker: remote, tls: true},
		{mechanism: "PLAIN", broker: remote, accepted: true},
		{mechanism: "PLAIN", broker: "localhost"},
		{mechanism: "PLAIN", broker: "[::1]:9092"},
		{mechanism: "SCRAM-SHA-256", broker: remote},
		{mechanism: "OAUTHBEARER", broker: remote, tokenURL: "https://idp.invalid", refused: true},
		{mechanism: "OAUTHBEARER", broker: remote, tokenURL: "http://idp.invalid", tls: true, refused: true},
		{mechanism: "OAUTHBEARER", broker: remote, tokenURL: "http://idp.invalid", accepted: true},
		{mechanism: "OAUTHBEARER", broker: remote, tokenURL: "http://127.0.0.1:1", tls: true},
	} {
		s := Settings{Brokers: []string{c.broker}, TLS: TLS{Enabled: c.tls}, Login: Login{
			Mechanism: c.mechanism, User: "edge", Password: func() string { return "hunter2" }, TokenURL: c.tokenURL, Plaintext: c.accepted,
		}}
		if _, err := s.Options(); (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "--sasl-plaintext") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	s, err := ReadProperties(writeTemp(t, strings.Replace(plainLogin, "SASL_SSL", "SASL_PLAINTEXT", 1)+"username=a password=b;\nbootstrap.servers="+remote), quiet)
	noError(t, err)
	_, err = s.Options()
	noError(t, err)
}

func TestAdvertisedBrokerGetsNoPasswordInTheClear(t *testing.T) {
	s := Settings{Brokers: []string{"127.0.0.1:9092"}}
	mechanism, err := s.guardSecrets(plain.Auth{User: "edge", Pass: "hunter2"}.AsMechanism())
	noError(t, err)
	for broker, want := range map[string]bool{"127.0.0.1:9093": true, "kafka.invalid:9092": false} {
		if _, sent, err := mechanism.Authenticate(t.Context(), broker); strings.Contains(string(sent), "hunter2") != want || (err == nil) != want {
			t.Errorf("%s: sent %q, %v", broker, sent, err)
		}
	}
}
