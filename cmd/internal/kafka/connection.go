package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	shared "chunkline/source/kafka"
)

const probeTimeout = 5 * time.Second

// Problem is a failure to use Kafka, and how to fix it.
type Problem struct {
	Cause     error
	Fix       string
	Permanent bool // waiting will not help
}

func (p *Problem) Error() string { return p.Cause.Error() + "; " + p.Fix }
func (p *Problem) Unwrap() error { return p.Cause }

// Temporary has the Kafka client retry a request whose login has failed, and keep its records.
func (p *Problem) Temporary() bool { return !p.Permanent }

func permanentf(fix, format string, args ...any) *Problem {
	return &Problem{Cause: fmt.Errorf(format, args...), Fix: fix, Permanent: true}
}

// Explain finds out why a request of client failed.
func Explain(ctx context.Context, client *kgo.Client, err error) *Problem {
	if known, ok := errors.AsType[*Problem](err); ok {
		return known
	}
	c := connectionOf(client)
	network, _ := errors.AsType[*net.OpError](err)
	name, wrongName := errors.AsType[x509.HostnameError](err)
	switch {
	case wrongName && lacksSAN(name):
		return permanentf("issue one with the broker's name as a SAN, or turn the check of the name off with an empty ssl.endpoint.identification.algorithm= in --command-config",
			"the broker's certificate has its name only in the CN, and needs a subject alternative name (%w)", err)
	case wrongName:
		return permanentf("give --brokers, and have the brokers advertise, names that their certificates have", "the broker's certificate is for another name (%w)", err)
	case errors.As(err, new(x509.CertificateInvalidError)):
		return permanentf("renew it, or set this machine's clock", "the broker's certificate is not valid (%w)", err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return permanentf("give the certificate of its CA in --kafka-tls-ca", "the broker's certificate is not trusted (%w)", err)
	case tlsRefusal(err) != nil:
		return tlsRefusal(err)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return permanentf(c.loginAdvice(), "Kafka refused the login (%w)", err)
	case errors.Is(err, kerr.IllegalSaslState):
		return permanentf("leave out the --sasl-* flags, or give --brokers the port of a SASL listener", "the broker takes no login on this port (%w)", err)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		offered, _ := c.saslMechanisms(ctx, c.tls)
		return permanentf("set --sasl-mechanism to one that it has: "+strings.Join(offered, ", "), "the broker does not offer %s (%w)", c.mechanism, err)
	case errors.As(err, new(*kerr.Error)):
		return &Problem{Cause: err, Fix: "see the brokers' logs", Permanent: shared.IsFatal(err)}
	case network == nil || network.Op != "dial":
		// A broker that was only just starting answers the probes too, so ask once more.
		if protocolMismatch := c.protocolMismatch(ctx); protocolMismatch != nil && !responds(ctx, client) {
			return protocolMismatch
		}
	}
	return &Problem{Cause: err, Fix: "check --brokers, that Kafka is running, and that its advertised.listeners can be reached from here"}
}

// lacksSAN reports whether a certificate counts on its common name, which Java's client accepts and Go does not.
func lacksSAN(e x509.HostnameError) bool {
	c := e.Certificate
	return len(c.DNSNames) == 0 && (len(c.IPAddresses) == 0 || strings.EqualFold(c.Subject.CommonName, e.Host))
}

// tlsRefusal returns nil unless err is the broker's TLS alert.
func tlsRefusal(err error) *Problem {
	if network, ok := errors.AsType[*net.OpError](err); !ok || network.Op != "remote error" {
		return nil
	}
	return permanentf("give --kafka-tls-cert and --kafka-tls-key, from a CA that the broker trusts", "the broker refused the TLS connection (%w)", err)
}

func responds(ctx context.Context, client *kgo.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	_, err := client.SeedBrokers()[0].Request(ctx, request)
	return err == nil
}

// connection is how a client reaches its first broker.
type connection struct {
	broker    string
	mechanism string
	dialer
}

func connectionOf(client *kgo.Client) (c connection) {
	if seeds, _ := client.OptValue(kgo.SeedBrokers).([]string); len(seeds) > 0 {
		c.broker = seeds[0]
	}
	c.dialer, _ = client.Context().Value(dialerKey{}).(dialer)
	if mechanisms, _ := client.OptValue(kgo.SASL).([]sasl.Mechanism); len(mechanisms) > 0 {
		c.mechanism = mechanisms[0].Name()
	}
	return c
}

func (c connection) loginAdvice() string {
	switch c.mechanism {
	case MSKIAM:
		return "check the AWS credentials, and allow them kafka-cluster:Connect"
	case GSSAPI:
		return "check that the broker's keytab is current and has the name by which it is reached, that its sasl.kerberos.principal.to.local.rules cover this principal, and this machine's clock"
	case "OAUTHBEARER":
		return "check that the brokers accept the token's issuer and audience, and --sasl-oauth-scope and --sasl-oauth-extension"
	}
	return "check --sasl-user, --sasl-password and that the user has a password for this --sasl-mechanism"
}

// protocolMismatch finds out whether a broker closed the connection because the client has the wrong
// security protocol. A proxy whose broker is down closes connections too, so this reports a
// mismatch only if the broker answers with another protocol. The probes carry no password.
func (c connection) protocolMismatch(ctx context.Context) *Problem {
	offered, err := c.saslMechanisms(ctx, c.tls)
	switch {
	case err == nil && slices.Equal(offered, []string{GSSAPI}) && c.mechanism == "":
		return permanentf("give --sasl-mechanism GSSAPI, and --sasl-kerberos-keytab unless you have run kinit", "the broker %s wants a Kerberos login", c.broker)
	case err == nil && len(offered) > 0 && c.mechanism == "":
		return permanentf("give --sasl-mechanism ("+strings.Join(offered, ", ")+"), --sasl-user and --sasl-password-file", "the broker %s wants a login", c.broker)
	case err == nil && slices.Contains(offered, c.mechanism):
		return permanentf(c.loginAdvice(), "the broker %s hung up at the login", c.broker)
	case err == nil:
	case c.tls != nil:
		if _, err := c.saslMechanisms(ctx, nil); err == nil {
			return permanentf("leave out the --kafka-tls flags, or give --brokers the port of a TLS listener", "the broker %s speaks no TLS", c.broker)
		}
		return tlsRefusal(c.readTLSAlert(ctx))
	default:
		if _, err := c.saslMechanisms(ctx, new(tls.Config)); err == nil || errors.As(err, new(*tls.CertificateVerificationError)) {
			return permanentf("give --kafka-tls, or --kafka-tls-ca for a private CA", "the broker %s wants TLS", c.broker)
		}
	}
	return nil
}

// readTLSAlert connects and reads without writing. In TLS 1.3 a certificate is refused after the client's
// handshake has ended, and a write may fail before the alert has been read.
func (c connection) readTLSAlert(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := c.gate.Wait(ctx); err != nil {
		return err
	}
	conn, err := (&tls.Dialer{Config: c.tls}).DialContext(ctx, "tcp", c.broker)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	_, err = conn.Read(make([]byte, 1))
	return err
}

// saslMechanisms returns the broker's SASL mechanisms, which it lists when it is asked for an unknown one.
func (c connection) saslMechanisms(ctx context.Context, config *tls.Config) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := c.gate.Wait(ctx); err != nil {
		return nil, err
	}
	opts := []kgo.Opt{kgo.SeedBrokers(c.broker), kgo.WithContext(ctx), kgo.RequestRetries(0), kgo.DisableClientMetrics()}
	if config != nil {
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	request := kmsg.NewPtrSASLHandshakeRequest()
	request.Mechanism = "LIST"
	reply, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil || reply.ErrorCode != kerr.UnsupportedSaslMechanism.Code {
		return nil, err
	}
	return slices.Sorted(slices.Values(reply.SupportedMechanisms)), nil
}
