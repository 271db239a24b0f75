package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/kafka"
)

// kafkaFlags says how to reach Kafka. Commands embed it.
type kafkaFlags struct {
	Brokers       config.List `default:"localhost:9092" placeholder:"HOST:PORT,..." help:"Kafka bootstrap servers (default: ${default})."`
	CommandConfig string      `type:"path" placeholder:"FILE" help:"A Java client.properties with the settings for reaching Kafka; flags take precedence over it."`
	ClientID      string      `name:"client-id" placeholder:"NAME" help:"Kafka client.id, for quotas and the brokers' logs (default: chunkline)."`
	Rack          string      `placeholder:"NAME" help:"Kafka client.rack: this machine's rack or zone, for fetching from the closest replica."`

	KafkaRequestTimeout time.Duration `placeholder:"DURATION" help:"Kafka request.timeout.ms: how long a broker may take to answer (default: 10s, or 1m on Azure Event Hubs)."`
	KafkaMaxConnections int           `placeholder:"N" help:"The most connections that carry chunks, to all brokers together, though each broker gets one (default: no limit, or 100 on Confluent Cloud and 300 with AWS_MSK_IAM)."`
	KafkaConnectRate    float64       `placeholder:"N" help:"The most attempts a second to connect to Kafka (default: no limit, or 5 on Confluent Cloud and 50 with AWS_MSK_IAM)."`

	KafkaTLS     bool   `name:"kafka-tls" help:"Reach Kafka over TLS; each --kafka-tls-* flag implies it."`
	KafkaTLSCA   string `name:"kafka-tls-ca" type:"path" placeholder:"FILE" help:"PEM certificates of the CAs to trust for the brokers (default: the system's)."`
	KafkaTLSCert string `name:"kafka-tls-cert" type:"path" placeholder:"FILE" help:"PEM client certificate, for mutual TLS with the brokers."`
	KafkaTLSKey  string `name:"kafka-tls-key" type:"path" placeholder:"FILE" help:"PEM key of that certificate."`

	SASLMechanism    string `name:"sasl-mechanism" suggest:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI,AWS_MSK_IAM" placeholder:"NAME" help:"Kafka sasl.mechanism: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, GSSAPI (Kerberos) or AWS_MSK_IAM."`
	SASLUser         string `name:"sasl-user" placeholder:"NAME" help:"User for PLAIN and SCRAM, the OAuth client's id for OAUTHBEARER, or the principal for GSSAPI."`
	SASLPassword     string `name:"sasl-password" placeholder:"TEXT" help:"That user's password, or that client's secret."`
	SASLPasswordFile string `name:"sasl-password-file" type:"path" placeholder:"FILE" help:"File that holds that password."`
	SASLPlaintext    bool   `name:"sasl-plaintext" help:"Let a PLAIN password, or an OAuth secret or token, leave this machine without TLS."`

	SASLOAuthTokenURL  string       `name:"sasl-oauth-token-url" placeholder:"URL" help:"The token endpoint that takes the client's credentials, for OAUTHBEARER."`
	SASLOAuthScope     config.List  `name:"sasl-oauth-scope" placeholder:"SCOPE,..." help:"Scopes to ask of the token endpoint."`
	SASLOAuthExtension config.Pairs `name:"sasl-oauth-extension" placeholder:"KEY=VALUE" help:"SASL extension to send with the token, such as logicalCluster=lkc-1; may be repeated."`

	SASLKerberosKeytab  string `name:"sasl-kerberos-keytab" type:"path" placeholder:"FILE" help:"Keytab to log in with, for GSSAPI; without it, the tickets of kinit are used."`
	SASLKerberosCache   string `name:"sasl-kerberos-cache" placeholder:"FILE" help:"Ticket cache that kinit writes (default: KRB5CCNAME, or the user's own)."`
	SASLKerberosService string `name:"sasl-kerberos-service" placeholder:"NAME" help:"Kafka sasl.kerberos.service.name: what the brokers' principals begin with (default: kafka)."`
	SASLKerberosConfig  string `name:"sasl-kerberos-config" type:"path" placeholder:"FILE" help:"The krb5.conf that names the KDCs (default: KRB5_CONFIG, or the system's)."`

	options []kgo.Opt // set by AfterApply
}

func (f *kafkaFlags) kafkaOptions() []kgo.Opt { return slices.Clone(f.options) }

// AfterApply is called by kong, and makes a bad setting a usage error.
func (f *kafkaFlags) AfterApply(line *kong.Context, log *slog.Logger) error {
	if f.options != nil {
		return nil // kong also calls it for each struct that embeds this one
	}
	s, err := f.kafkaSettings(log)
	if err != nil {
		return err
	}
	if err := config.SetIfUnset(line, "brokers", s.Brokers...); err != nil {
		return err
	}
	s.Brokers = f.Brokers
	if f.options, err = s.Options(); err != nil {
		return err
	}
	if s.Compression != "" {
		err = config.SetIfUnset(line, "compression", s.Compression)
	}
	if s.SessionTimeout != 0 && err == nil {
		err = config.SetIfUnset(line, "session-timeout", s.SessionTimeout.String())
	}
	return err
}

// kafkaSettings reads --command-config, and overrides it with every flag but --brokers.
func (f *kafkaFlags) kafkaSettings(log *slog.Logger) (s kafka.Settings, err error) {
	if f.CommandConfig != "" {
		if s, err = kafka.ReadProperties(f.CommandConfig, log); err != nil {
			return s, fmt.Errorf("--command-config: %w", err)
		}
	}
	s.ClientID, s.Rack, s.RequestTimeout = cmp.Or(f.ClientID, s.ClientID), cmp.Or(f.Rack, s.Rack), cmp.Or(f.KafkaRequestTimeout, s.RequestTimeout)
	s.Limits.Connections, s.Limits.Rate, s.Log = f.KafkaMaxConnections, f.KafkaConnectRate, log

	login := &s.Login
	login.Mechanism, login.User, login.TokenURL = cmp.Or(f.SASLMechanism, login.Mechanism), cmp.Or(f.SASLUser, login.User), cmp.Or(f.SASLOAuthTokenURL, login.TokenURL)
	login.Plaintext = login.Plaintext || f.SASLPlaintext
	if f.SASLPassword+f.SASLPasswordFile != "" {
		if login.Password, err = config.ReloadingSecret("sasl-password", f.SASLPassword, f.SASLPasswordFile, log); err != nil {
			return s, err
		}
	}
	if len(f.SASLOAuthScope) > 0 {
		login.Scopes = f.SASLOAuthScope
	}
	if len(f.SASLOAuthExtension) > 0 {
		if login.Extensions, err = f.SASLOAuthExtension.Metadata(); err != nil {
			return s, fmt.Errorf("--sasl-oauth-extension: %w", err)
		}
	}
	kerberos := &login.Kerberos
	kerberos.Service, kerberos.Config = cmp.Or(f.SASLKerberosService, kerberos.Service), f.SASLKerberosConfig
	if f.SASLKerberosKeytab+f.SASLKerberosCache != "" {
		kerberos.Keytab, kerberos.Cache = f.SASLKerberosKeytab, f.SASLKerberosCache
	}
	s.TLS.Enabled = s.TLS.Enabled || f.KafkaTLS
	err = s.TLS.UseFiles(f.KafkaTLSCA, f.KafkaTLSCert, f.KafkaTLSKey, log)
	return s, err
}
