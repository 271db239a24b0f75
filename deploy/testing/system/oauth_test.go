package system

import (
	"fmt"
	"path/filepath"
	"strings"
)

func (s secured) oauth(client string) []string {
	return append(s.over(s.kafka.OAuth), "--sasl-mechanism", "OAUTHBEARER", "--sasl-user", client, "--sasl-password", s.kafka.Password,
		"--sasl-oauth-token-url", s.kafka.Provider.TokenURL, "--sasl-oauth-scope", "kafka")
}

// oauthOutlastsItsTokens must come before any other worker is started.
func oauthOutlastsItsTokens(s secured) {
	worker := s.addWorker(s.oauth("worker")...)
	s.sends("by flags", 100, s.oauth("sender")...)
	s.await("the worker's first token to expire", func() error {
		if n := s.kafka.Provider.Issued("worker"); n < 3 {
			return fmt.Errorf("it has had %d", n)
		}
		return nil
	})

	dir := s.t.TempDir()
	writeFile(s.t, dir, "client.properties", fmt.Appendf(nil, `security.protocol=SASL_SSL
ssl.truststore.type=PEM
ssl.truststore.location=%s
sasl.mechanism=OAUTHBEARER
sasl.oauthbearer.token.endpoint.url=%s
sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
    clientId="waiter" clientSecret=%q scope="kafka";
`, s.kafka.CA.CertFile, s.kafka.Provider.TokenURL, s.kafka.Password))
	s.sends("by properties", 3<<20, "--wait", "--brokers", s.kafka.OAuth, "--command-config", filepath.Join(dir, "client.properties"))

	s.scale(0)
	if log := worker.Stderr(); strings.Contains(log, s.kafka.Password) || strings.Contains(log, "SASL_AUTHENTICATION_FAILED") {
		s.t.Errorf("the worker was refused a login, or logged its secret:\n%s", log)
	}
}
