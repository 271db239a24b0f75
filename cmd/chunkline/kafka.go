package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"chunkline/storage"
)

const mskIAM = "AWS_MSK_IAM"

// kafkaFlags says how to reach Kafka. Commands embed it.
type kafkaFlags struct {
	Brokers list `default:"localhost:9092" placeholder:"HOST:PORT,..." help:"Kafka brokers to start from (default: ${default})."`

	KafkaTLS     bool   `name:"kafka-tls" help:"Reach Kafka over TLS; each --kafka-tls-* flag implies it."`
	KafkaTLSCA   string `name:"kafka-tls-ca" type:"path" placeholder:"FILE" help:"PEM certificates of the CAs that sign the brokers' (default: the system's)."`
	KafkaTLSCert string `name:"kafka-tls-cert" type:"path" placeholder:"FILE" help:"PEM certificate to show to the brokers."`
	KafkaTLSKey  string `name:"kafka-tls-key" type:"path" placeholder:"FILE" help:"PEM key of that certificate."`

	SASLMechanism    string `name:"sasl-mechanism" placeholder:"NAME" help:"Log in to Kafka with PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or AWS_MSK_IAM."`
	SASLUser         string `name:"sasl-user" placeholder:"NAME" help:"User for PLAIN and SCRAM."`
	SASLPassword     string `name:"sasl-password" placeholder:"TEXT" help:"That user's password."`
	SASLPasswordFile string `name:"sasl-password-file" type:"path" placeholder:"FILE" help:"File that holds that password."`

	options []kgo.Opt // set by AfterApply
}

func (f *kafkaFlags) kafkaOptions() []kgo.Opt { return slices.Clone(f.options) }

// AfterApply is called by kong, and makes a bad setting a usage error.
func (f *kafkaFlags) AfterApply() error {
	for _, broker := range f.Brokers {
		if strings.Contains(broker, "@") {
			return errors.New("--brokers: takes no user or password; give --sasl-user and --sasl-password-file")
		}
	}
	for i, broker := range f.Brokers {
		if f.Brokers[i] = strings.TrimRight(broker, "/"); f.Brokers[i] == "" || strings.ContainsAny(f.Brokers[i], `/;"'`) {
			return fmt.Errorf("--brokers: %q is not HOST:PORT; write a list as kafka-1:9092,kafka-2:9092", broker)
		}
	}
	f.options = []kgo.Opt{kgo.SeedBrokers(f.Brokers...), kgo.ClientID("chunkline")}
	if err := kgo.ValidateOpts(f.options...); err != nil {
		return fmt.Errorf("--brokers: %w", err)
	}
	mechanism, err := f.kafkaLogin()
	if err != nil {
		return err
	}
	if mechanism != nil {
		f.options = append(f.options, kgo.SASL(mechanism))
	}
	// MSK takes IAM over TLS only, and a signature sent in the clear could be replayed.
	if f.KafkaTLS || f.KafkaTLSCA+f.KafkaTLSCert+f.KafkaTLSKey != "" || mechanism != nil && mechanism.Name() == mskIAM {
		config, err := f.kafkaTLSConfig()
		if err != nil {
			return err
		}
		f.options = append(f.options, kgo.DialTLSConfig(config))
	}
	return nil
}

func (f *kafkaFlags) kafkaTLSConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.KafkaTLSCA != "" {
		config.RootCAs = x509.NewCertPool()
		if err := addCertificates(config.RootCAs, f.KafkaTLSCA); err != nil {
			return nil, fmt.Errorf("--kafka-tls-ca: %w", err)
		}
	}
	switch {
	case f.KafkaTLSCert == "" && f.KafkaTLSKey == "":
		return config, nil
	case f.KafkaTLSCert == "" || f.KafkaTLSKey == "":
		return nil, errors.New("--kafka-tls-cert and --kafka-tls-key: give both or neither")
	}
	pair, err := renewable(func() (tls.Certificate, error) { return tls.LoadX509KeyPair(f.KafkaTLSCert, f.KafkaTLSKey) })
	if err != nil {
		return nil, fmt.Errorf("--kafka-tls-cert and --kafka-tls-key: %w; give a PEM certificate and its unencrypted PEM key", err)
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(pair()), nil }
	return config, nil
}

// kafkaLogin returns nil if no login was asked for.
func (f *kafkaFlags) kafkaLogin() (sasl.Mechanism, error) {
	password, err := renewable(func() (string, error) { return secret("sasl-password", f.SASLPassword, f.SASLPasswordFile) })
	if err != nil {
		return nil, err
	}
	scramAuth := func(context.Context) (scram.Auth, error) { return scram.Auth{User: f.SASLUser, Pass: password()}, nil }
	hasUser := f.SASLUser != "" || password() != ""
	var mechanism sasl.Mechanism
	switch strings.ReplaceAll(strings.ToUpper(f.SASLMechanism), "-", "_") {
	case "":
		if hasUser {
			return nil, errors.New("--sasl-mechanism: is needed with a user or password; give PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
		}
		return nil, nil
	case mskIAM:
		if hasUser {
			return nil, errors.New("--sasl-mechanism: AWS_MSK_IAM uses the AWS credentials; leave out --sasl-user and --sasl-password")
		}
		return f.mskLogin()
	case "PLAIN":
		mechanism = plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{User: f.SASLUser, Pass: password()}, nil })
	case "SCRAM_SHA_256":
		mechanism = scram.Sha256(scramAuth)
	case "SCRAM_SHA_512":
		mechanism = scram.Sha512(scramAuth)
	default:
		return nil, errors.New("--sasl-mechanism: is none of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and AWS_MSK_IAM")
	}
	if f.SASLUser == "" || password() == "" {
		return nil, fmt.Errorf("--sasl-mechanism: %s needs --sasl-user, and --sasl-password or --sasl-password-file", mechanism.Name())
	}
	return mechanism, nil
}

func (f *kafkaFlags) mskLogin() (sasl.Mechanism, error) {
	for _, broker := range f.Brokers {
		if awsRegion() == "" && !strings.Contains(broker, "aws") {
			return nil, fmt.Errorf("--sasl-mechanism: the name %s shows no region to sign for; set AWS_REGION", broker)
		}
	}
	roots, err := awsRoots("")
	if err != nil {
		return nil, err
	}
	credentials, err := storage.AmbientCredentials(roots)
	if err != nil {
		return nil, fmt.Errorf("--sasl-mechanism: %w", err)
	}
	return aws.ManagedStreamingIAM(func(context.Context) (aws.Auth, error) {
		keys, err := credentials.GetWithContext(nil)
		return aws.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, err
	}), nil
}

// renewable returns a function that reads afresh, so that a new connection uses
// a file that was replaced. While the file is unreadable it gives the first value.
func renewable[T string | tls.Certificate](read func() (T, error)) (func() T, error) {
	first, err := read()
	return func() T {
		if value, err := read(); err == nil {
			return value
		}
		return first
	}, err
}

func addCertificates(pool *x509.CertPool, file string) error {
	data, err := os.ReadFile(file)
	if err == nil && !pool.AppendCertsFromPEM(data) {
		return fmt.Errorf("%s holds no PEM certificate; export one with keytool -exportcert -rfc or openssl x509", file)
	}
	return err
}
