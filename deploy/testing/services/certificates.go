package services

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificate is a certificate and its key, in memory and as PEM files.
type Certificate struct {
	tls.Certificate
	CertFile, KeyFile string
}

// NewCA makes a private certificate authority, with its files in dir.
func NewCA(dir string) (*Certificate, error) {
	dir, err := makeDir(dir)
	if err != nil {
		return nil, err
	}
	return issue(dir, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca-" + rand.Text()[:8]}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue makes a certificate that serves a client called name, or a server at 127.0.0.1; or that
// has only the given uses.
func (c *Certificate) Issue(name string, uses ...x509.ExtKeyUsage) (*Certificate, error) {
	if len(uses) == 0 {
		uses = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	}
	return issue(filepath.Dir(c.CertFile), c, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: uses,
	})
}

// IssueWithoutSAN makes a certificate that has a server's name only as its common name.
func (c *Certificate) IssueWithoutSAN(name string) (*Certificate, error) {
	return issue(filepath.Dir(c.CertFile), c, &x509.Certificate{Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature})
}

// Pool trusts this authority alone.
func (c *Certificate) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(c.Leaf)
	return pool
}

func issue(dir string, ca *Certificate, template *x509.Certificate) (*Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if ca == nil {
		ca = &Certificate{Certificate: tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, ca.Leaf, &key.PublicKey, ca.PrivateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	base := filepath.Join(dir, template.Subject.CommonName)
	c := &Certificate{CertFile: base + ".crt", KeyFile: base + ".key"}
	if err := errors.Join(
		os.WriteFile(c.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600),
		os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600),
	); err != nil {
		return nil, err
	}
	c.Certificate, err = tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	return c, err
}
