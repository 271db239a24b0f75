package kafka

import (
	"context"
	"fmt"
	"net/url"

	"github.com/twmb/franz-go/pkg/sasl"

	"chunkline/cmd/internal/config"
)

// loopbackOnly is a mechanism that sends its password or token as it is, on a connection
// without TLS. It logs in only to brokers on this machine. Each login is checked, because
// a bootstrap server on loopback may advertise brokers elsewhere.
type loopbackOnly struct{ sasl.Mechanism }

func (m loopbackOnly) Authenticate(ctx context.Context, broker string) (sasl.Session, []byte, error) {
	if refusal := m.check(broker); refusal != nil {
		return nil, nil, refusal
	}
	return m.Mechanism.Authenticate(ctx, broker)
}

func (m loopbackOnly) check(broker string) *Problem {
	if config.IsLoopback(broker) {
		return nil
	}
	return permanentf("give --kafka-tls, or accept that with --sasl-plaintext", "%s would send its secret to %s in the clear", m.Name(), broker)
}

// guardSecrets keeps a login's secrets from crossing the network without TLS, unless the user has accepted that.
func (s *Settings) guardSecrets(mechanism sasl.Mechanism) (sasl.Mechanism, error) {
	if s.Login.Plaintext {
		return mechanism, nil
	}
	if endpoint, err := url.Parse(s.Login.TokenURL); err == nil && endpoint.Scheme == "http" && !config.IsLoopback(endpoint.Host) {
		return nil, fmt.Errorf("--sasl-oauth-token-url: the client's secret would go to %s in the clear; use https://, or accept that with --sasl-plaintext", endpoint.Host)
	}
	if name := mechanism.Name(); s.TLS.Enabled || name != "PLAIN" && name != "OAUTHBEARER" {
		return mechanism, nil
	}
	guarded := loopbackOnly{mechanism}
	for _, broker := range s.Brokers {
		if refusal := guarded.check(broker); refusal != nil {
			return nil, fmt.Errorf("--sasl-mechanism: %w", refusal)
		}
	}
	return guarded, nil
}
