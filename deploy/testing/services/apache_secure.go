package services

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// secureConfig takes the broker's key store, the CA's certificate, the users of PLAIN,
// and the URL of the identity provider's keys.
const secureConfig = `
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,LOGIN:SASL_SSL,OAUTH:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.mutual.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/,DEFAULT

sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.login.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required%s;
listener.name.login.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.login.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;

listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER
listener.name.oauth.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
listener.name.oauth.oauthbearer.sasl.server.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler
# With any limit here, a session also ends when its token expires.
listener.name.oauth.oauthbearer.connections.max.reauth.ms=3600000
sasl.oauthbearer.jwks.endpoint.url=%s
sasl.oauthbearer.expected.issuer=test
sasl.oauthbearer.expected.audience=kafka

authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
`

// SecureKafka is an Apache Kafka node with the standard authorizer. A client without a name, as
// on Brokers and TLS, may do anything. One with a name may do only what ACLs allow.
type SecureKafka struct {
	*Kafka
	TLS       string // the address of a listener that asks for nothing more
	MutualTLS string // names a client by its certificate's common name
	SASL      string // PLAIN and both kinds of SCRAM, over TLS
	OAuth     string // OAUTHBEARER over TLS, for Provider's tokens with the scope "kafka"
	Provider  *IdentityProvider
	CA        *Certificate
	Password  string // of every user
}

// StartSecureKafka starts a node that knows the given users, in a directory that is new.
func StartSecureKafka(ctx context.Context, dir string, users ...string) (k *SecureKafka, err error) {
	k = &SecureKafka{Password: rand.Text()}
	if k.CA, err = NewCA(dir); err != nil {
		return nil, err
	}
	keyStore, err := k.writeKeyStore()
	if err != nil {
		return nil, err
	}
	for _, addr := range []*string{&k.TLS, &k.MutualTLS, &k.SASL, &k.OAuth} {
		if *addr, err = FreeAddr(); err != nil {
			return nil, err
		}
	}
	var passwords strings.Builder
	for _, user := range users {
		fmt.Fprintf(&passwords, " user_%s=%q", user, k.Password)
	}
	if k.Provider, err = startIdentityProvider(k.Password); err != nil {
		return nil, err
	}
	listeners := fmt.Sprintf(",TLS://%s,MUTUAL://%s,LOGIN://%s,OAUTH://%s", k.TLS, k.MutualTLS, k.SASL, k.OAuth)
	settings := fmt.Sprintf(secureConfig, keyStore, k.CA.CertFile, &passwords, k.Provider.keysURL())
	if k.Kafka, err = startApache(ctx, dir, listeners, settings, quickStart, "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+k.Provider.keysURL()); err != nil {
		k.Provider.server.Close()
		return nil, err
	}
	if err := k.addSCRAM(ctx, users); err != nil {
		k.Close()
		return nil, fmt.Errorf("add SCRAM users: %w", err)
	}
	return k, nil
}

// Close kills the broker and stops the identity provider.
func (k *SecureKafka) Close() {
	k.Kill()
	k.Provider.server.Close()
}

func (k *SecureKafka) writeKeyStore() (string, error) {
	broker, err := k.CA.Issue("broker")
	if err != nil {
		return "", err
	}
	key, keyErr := os.ReadFile(broker.KeyFile)
	cert, certErr := os.ReadFile(broker.CertFile)
	name := filepath.Join(filepath.Dir(broker.KeyFile), "keystore.pem")
	return name, errors.Join(keyErr, certErr, os.WriteFile(name, append(key, cert...), 0o600))
}

// addSCRAM returns once the broker, which learns of users in order, lets the last one in.
func (k *SecureKafka) addSCRAM(ctx context.Context, users []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	var last sasl.Mechanism
	for _, user := range users {
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			altered, err := kadm.NewClient(client).AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: k.Password}})
			if err = errors.Join(err, altered.Error()); err != nil {
				return err
			}
		}
		last = scram.Auth{User: user, Pass: k.Password}.AsSha512Mechanism()
	}
	if last == nil {
		return nil
	}
	login, err := kgo.NewClient(kgo.SeedBrokers(k.SASL), kgo.SASL(last), kgo.DialTLSConfig(&tls.Config{RootCAs: k.CA.Pool()}))
	if err != nil {
		return err
	}
	defer login.Close()
	return awaitReady(ctx, login.Ping)
}
