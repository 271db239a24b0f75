package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"

	"chunkline/source/userfile"
)

// TLS is the settings of TLS towards the brokers.
type TLS struct {
	Enabled     bool
	CAs         []*x509.Certificate    // none means the system's
	Certificate func() tls.Certificate // asked at each connection; nil if there is none

	skipHostnameCheck      bool // the broker's certificate need not have its name
	minVersion, maxVersion uint16
}

// UseFiles takes the CAs and the client certificate from those of the PEM files that are named.
func (t *TLS) UseFiles(caFile, certFile, keyFile string, log *slog.Logger) (err error) {
	t.Enabled = t.Enabled || caFile+certFile+keyFile != ""
	if caFile != "" {
		data, err := userfile.Text(caFile)
		if err != nil {
			return fmt.Errorf("--kafka-tls-ca: %w", err)
		}
		if t.CAs = pemCertificates(data); len(t.CAs) == 0 {
			return fmt.Errorf("--kafka-tls-ca: %s holds no PEM certificate; export one with keytool -exportcert -rfc or openssl x509", caFile)
		}
	}
	switch {
	case certFile == "" && keyFile == "":
		return nil
	case certFile == "" || keyFile == "":
		return errors.New("--kafka-tls-cert and --kafka-tls-key: give both or neither")
	}
	t.Certificate, err = userfile.Reloading(log, clientCertificate, func(pem [][]byte) (tls.Certificate, error) {
		pair, err := tls.X509KeyPair(pem[0], pem[1])
		if err != nil {
			return pair, fmt.Errorf("--kafka-tls-cert and --kafka-tls-key: %w; give a PEM certificate and its unencrypted PEM key", err)
		}
		return pair, nil
	}, userfile.File{Setting: "--kafka-tls-cert", Name: certFile}, userfile.File{Setting: "--kafka-tls-key", Name: keyFile})
	return err
}

// clientCertificate is what the log calls it.
const clientCertificate = "Kafka client certificate"

func (t TLS) config() *tls.Config {
	config := &tls.Config{MinVersion: max(t.minVersion, tls.VersionTLS12), MaxVersion: t.maxVersion}
	if len(t.CAs) > 0 {
		config.RootCAs = poolOf(t.CAs)
	}
	if t.Certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(t.Certificate()), nil }
	}
	if t.skipHostnameCheck {
		// Go can only switch off all its checks, so the chain is verified here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: poolOf(chain[1:])}); err != nil {
				return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
			}
			return nil
		}
	}
	return config
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
