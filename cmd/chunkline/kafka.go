package main

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/cmd/internal/kafkaclient"
)

// kafkaFlags says how to reach Kafka. Commands embed it.
type kafkaFlags struct {
	Brokers       list   `default:"localhost:9092" placeholder:"HOST:PORT,..." help:"Kafka brokers to start from (default: ${default})."`
	CommandConfig string `type:"path" placeholder:"FILE" help:"A Java client.properties with the settings for reaching Kafka; flags take precedence over it."`
	ClientID      string `name:"client-id" placeholder:"NAME" help:"Kafka client id, for quotas and the brokers' logs (default: chunkline)."`
	Rack          string `placeholder:"NAME" help:"This machine's rack or zone, so that Kafka can serve reads from a replica there."`

	KafkaRequestTimeout time.Duration `placeholder:"DURATION" help:"How long a broker may take over a request (default: 10s, or 1m on Azure Event Hubs)."`

	KafkaTLS     bool   `name:"kafka-tls" help:"Reach Kafka over TLS; each --kafka-tls-* flag implies it."`
	KafkaTLSCA   string `name:"kafka-tls-ca" type:"path" placeholder:"FILE" help:"PEM certificates of the CAs that sign the brokers' (default: the system's)."`
	KafkaTLSCert string `name:"kafka-tls-cert" type:"path" placeholder:"FILE" help:"PEM certificate to show to the brokers."`
	KafkaTLSKey  string `name:"kafka-tls-key" type:"path" placeholder:"FILE" help:"PEM key of that certificate."`

	SASLMechanism    string `name:"sasl-mechanism" placeholder:"NAME" help:"Log in to Kafka with PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM."`
	SASLUser         string `name:"sasl-user" placeholder:"NAME" help:"User for PLAIN and SCRAM, or the OAuth client's id for OAUTHBEARER."`
	SASLPassword     string `name:"sasl-password" placeholder:"TEXT" help:"That user's password, or that client's secret."`
	SASLPasswordFile string `name:"sasl-password-file" type:"path" placeholder:"FILE" help:"File that holds that password."`

	SASLOAuthTokenURL  string `name:"sasl-oauth-token-url" placeholder:"URL" help:"The token endpoint that takes the client's credentials, for OAUTHBEARER."`
	SASLOAuthScope     list   `name:"sasl-oauth-scope" placeholder:"SCOPE,..." help:"Scopes to ask of the token endpoint."`
	SASLOAuthExtension pairs  `name:"sasl-oauth-extension" placeholder:"KEY=VALUE" help:"SASL extension to send with the token, such as logicalCluster=lkc-1; may be repeated."`

	options []kgo.Opt // set by AfterApply
}

func (f *kafkaFlags) kafkaOptions() []kgo.Opt { return slices.Clone(f.options) }

// AfterApply is called by kong, and makes a bad setting a usage error.
func (f *kafkaFlags) AfterApply(line *kong.Context) error {
	if f.options != nil {
		return nil // kong also calls it for each struct that embeds this one
	}
	s, err := f.kafkaSettings()
	if err != nil {
		return err
	}
	if len(s.Brokers) > 0 && claimFlag(line, "brokers") != nil {
		f.Brokers = s.Brokers
	}
	s.Brokers = f.Brokers
	if f.options, err = s.Options(); err != nil {
		return err
	}
	if s.Compression != "" {
		err = defaultFlag(line, "compression", s.Compression)
	}
	if s.SessionTimeout != 0 && err == nil {
		err = defaultFlag(line, "session-timeout", s.SessionTimeout.String())
	}
	return err
}

// defaultFlag sets the command's flag of that name, if it has one that nothing has set.
func defaultFlag(line *kong.Context, name, value string) error {
	if flag := claimFlag(line, name); flag != nil {
		return decode(flag, flag.Mapper, value, flag.Target)
	}
	return nil
}

// claimFlag returns the command's flag of that name if nothing has set it. From
// then on it counts as set, like one from a variable.
func claimFlag(line *kong.Context, name string) *kong.Flag {
	for _, flag := range line.Flags() {
		if flag.Name == name && !slices.ContainsFunc(line.Path, func(p *kong.Path) bool { return p.Flag == flag }) {
			line.Path = append(line.Path, &kong.Path{Flag: flag, Resolved: true})
			return flag
		}
	}
	return nil
}

// kafkaSettings lays the flags, other than --brokers, over --command-config.
func (f *kafkaFlags) kafkaSettings() (s kafkaclient.Settings, err error) {
	if f.CommandConfig != "" {
		if s, err = kafkaclient.ReadProperties(f.CommandConfig); err != nil {
			return s, fmt.Errorf("--command-config: %w", err)
		}
	}
	s.ClientID, s.Rack, s.RequestTimeout = cmp.Or(f.ClientID, s.ClientID), cmp.Or(f.Rack, s.Rack), cmp.Or(f.KafkaRequestTimeout, s.RequestTimeout)
	s.AWSRoots = func() (*x509.CertPool, error) { return awsRoots("") }

	login := &s.Login
	login.Mechanism, login.User, login.TokenURL = cmp.Or(f.SASLMechanism, login.Mechanism), cmp.Or(f.SASLUser, login.User), cmp.Or(f.SASLOAuthTokenURL, login.TokenURL)
	if f.SASLPassword+f.SASLPasswordFile != "" {
		login.Password, err = kafkaclient.Renewable(func() (string, error) { return secret("sasl-password", f.SASLPassword, f.SASLPasswordFile) })
		if err != nil {
			return s, err
		}
	}
	if len(f.SASLOAuthScope) > 0 {
		login.Scopes = f.SASLOAuthScope
	}
	if len(f.SASLOAuthExtension) > 0 {
		login.Extensions = map[string]string{}
		for _, pair := range f.SASLOAuthExtension {
			name, value, _ := strings.Cut(pair, "=")
			login.Extensions[name] = value
		}
	}
	s.TLS.Enabled = s.TLS.Enabled || f.KafkaTLS
	err = s.TLS.UseFiles(f.KafkaTLSCA, f.KafkaTLSCert, f.KafkaTLSKey)
	return s, err
}
