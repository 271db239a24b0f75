package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"chunkline/coordinator/api"
)

// Issuer is a CA for coordinators on loopback and their callers.
type Issuer struct {
	CA   string // the file of its certificate
	dir  string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewIssuer makes a CA that keeps its files in dir.
func NewIssuer(dir string) (i *Issuer, err error) {
	i = &Issuer{dir: dir}
	var files api.TLSFiles
	files, i.cert, i.key, err = i.sign("ca", &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	i.CA = files.Cert
	return i, err
}

// Issue writes a certificate and its key to the files of that name, over any earlier ones. Without
// uses it is good for both servers and clients.
func (i *Issuer) Issue(name, subject string, uses ...x509.ExtKeyUsage) (api.TLSFiles, error) {
	files, _, _, err := i.sign(name, &x509.Certificate{
		Subject: pkix.Name{CommonName: subject}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: uses,
	})
	return files, err
}

func (i *Issuer) sign(name string, template *x509.Certificate) (files api.TLSFiles, _ *x509.Certificate, _ *ecdsa.PrivateKey, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return files, nil, nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, signer := i.cert, i.key
	if parent == nil {
		parent, signer = template, key
	}
	der, signErr := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	cert, parseErr := x509.ParseCertificate(der)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	files = api.TLSFiles{Cert: filepath.Join(i.dir, name+".pem"), Key: filepath.Join(i.dir, name+".key"), CA: i.CA}
	return files, cert, key, errors.Join(signErr, parseErr, keyErr,
		os.WriteFile(files.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
}
