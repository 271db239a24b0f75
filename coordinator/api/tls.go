package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"chunkline/source/userfile"
)

const dialTimeout = 2 * time.Second

// TLSFiles are the PEM files of a process. Any may be left out.
type TLSFiles struct{ Cert, Key, CA string }

// TLS is a process's one TLS setting, as a server and as a client. Each new
// connection uses what the files hold at that moment. A nil *TLS is plain TCP.
type TLS struct {
	files  TLSFiles
	latest func() certificates
}

type certificates struct {
	cert *tls.Certificate // nil without one
	ca   *x509.CertPool   // nil for the system's roots
}

// LoadTLS reads the files. It returns nil if none is named.
func LoadTLS(files TLSFiles, log *slog.Logger) (_ *TLS, err error) {
	switch {
	case files == TLSFiles{}:
		return nil, nil
	case (files.Cert == "") != (files.Key == ""):
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	t := &TLS{files: files}
	t.latest, err = userfile.Reloading(log, "certificates", files.parse,
		userfile.File{Setting: "--tls-cert", Name: files.Cert}, userfile.File{Setting: "--tls-key", Name: files.Key}, userfile.File{Setting: "--tls-ca", Name: files.CA})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// parse takes the contents of the certificate's file, the key's and the CA's.
func (f TLSFiles) parse(pem [][]byte) (m certificates, _ error) {
	if f.Cert != "" {
		cert, err := tls.X509KeyPair(pem[0], pem[1])
		if err != nil {
			return m, fmt.Errorf("--tls-cert and --tls-key: %s and %s are not a certificate and its key in PEM: %w", f.Cert, f.Key, err)
		}
		m.cert = &cert
	}
	if f.CA != "" {
		if m.ca = x509.NewCertPool(); !m.ca.AppendCertsFromPEM(pem[2]) {
			return m, fmt.Errorf("--tls-ca: %s holds no certificate in PEM", f.CA)
		}
	}
	return m, nil
}

// HasCert reports whether there is a certificate to present.
func (t *TLS) HasCert() bool { return t != nil && t.files.Cert != "" }

// HasCA reports whether there is a CA, and so whether a server takes client certificates.
func (t *TLS) HasCA() bool { return t != nil && t.files.CA != "" }

// Listen serves TLS on listener. Client certificates are verified against the CA only, never the system's roots.
func (t *TLS) Listen(listener net.Listener) net.Listener {
	if t == nil {
		return listener
	}
	return tls.NewListener(listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		m := t.latest()
		config := &tls.Config{Certificates: []tls.Certificate{*m.cert}, ClientCAs: m.ca, SessionTicketsDisabled: true}
		if m.ca != nil {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
		return config, nil
	}})
}

// Dial connects to a coordinator, and presents the certificate if that is one
// for clients and the coordinator asks for its issuer.
func (t *TLS) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return t.dial(ctx, network, address, true)
}

// DialAnonymously is Dial without the certificate.
func (t *TLS) DialAnonymously(ctx context.Context, network, address string) (net.Conn, error) {
	return t.dial(ctx, network, address, false)
}

func (t *TLS) dial(ctx context.Context, network, address string, present bool) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if t == nil {
		return dialer.DialContext(ctx, network, address)
	}
	m := t.latest()
	config := &tls.Config{RootCAs: m.ca}
	if present && m.cert != nil && forClients(m.cert.Leaf) {
		config.Certificates = []tls.Certificate{*m.cert}
	}
	dialer.Timeout *= 2 // it covers the handshake too
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, network, address)
}

func forClients(cert *x509.Certificate) bool {
	uses := cert.ExtKeyUsage
	return len(uses) == 0 || slices.Contains(uses, x509.ExtKeyUsageClientAuth) || slices.Contains(uses, x509.ExtKeyUsageAny)
}
