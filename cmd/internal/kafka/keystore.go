package kafka

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"chunkline/source/userfile"
)

// jksMagic tells JKS from PKCS12. Java reads either under the other's type, and
// keytool has long written PKCS12 into files that people call .jks.
var jksMagic = []byte{0xFE, 0xED, 0xFE, 0xED}

// pemBlock is looser than encoding/pem, as Java's client is: PEM that is
// continued over the lines of a properties file arrives without line ends.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z ]+)-----(.*?)-----END`)

func pemBody(text []byte) ([]byte, error) {
	return base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(text), nil)))
}

// pemCertificates skips what it cannot parse, as a pool of CAs does.
func pemCertificates(data []byte) (certificates []*x509.Certificate) {
	for _, block := range pemBlock.FindAllSubmatch(data, -1) {
		if der, err := pemBody(block[2]); err == nil && string(block[1]) == "CERTIFICATE" {
			certificates = appendParsed(certificates, der)
		}
	}
	return certificates
}

func appendParsed(certificates []*x509.Certificate, der []byte) []*x509.Certificate {
	if certificate, err := x509.ParseCertificate(der); err == nil {
		return append(certificates, certificate)
	}
	return certificates
}

// errKeyEncryption advises PKCS12 because no encrypted PEM suits both: Java 17 reads only the
// older schemes, such as PBE-SHA1-3DES, and the Go library only PBES2.
var errKeyEncryption = errors.New("the key is encrypted with a scheme that chunkline cannot read; make a store that Java reads too, " +
	"with openssl pkcs12 -export -inkey KEY.pem -in CERT.pem -out client.p12, and set ssl.keystore.type=PKCS12, ssl.keystore.location and ssl.keystore.password")

func pemKey(data []byte, password string) (crypto.PrivateKey, error) {
	for _, block := range pemBlock.FindAllSubmatch(data, -1) {
		if bytes.Contains(block[2], []byte("Proc-Type: 4,ENCRYPTED")) {
			return nil, errKeyEncryption
		}
		der, _ := pemBody(block[2]) // what is not base64 is no key either
		switch string(block[1]) {
		case "PRIVATE KEY":
			return x509.ParsePKCS8PrivateKey(der)
		case "RSA PRIVATE KEY":
			return x509.ParsePKCS1PrivateKey(der)
		case "EC PRIVATE KEY":
			return x509.ParseECPrivateKey(der)
		case "ENCRYPTED PRIVATE KEY":
			key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
			switch {
			case err == nil:
				return key, nil
			case password == "" || err.Error() == "pkcs8: incorrect password":
				return nil, errors.New("the key cannot be decrypted; check ssl.key.password")
			}
			return nil, errKeyEncryption
		}
	}
	return nil, errors.New("it holds no PEM key")
}

// store is the content of a key store or a trust store.
type store struct {
	file                  userfile.File // without a name if the data is in the properties file
	data                  []byte
	pem                   bool
	password, keyPassword string
}

func (s store) loadJKS() (keystore.KeyStore, error) {
	jks := keystore.New(keystore.WithOrderedAliases())
	err := jks.Load(bytes.NewReader(s.data), []byte(s.password))
	switch {
	case err == nil:
	case err.Error() != "got invalid digest":
		return jks, fmt.Errorf("it is a damaged JKS file: %w", err)
	case s.password != "": // without one Java does not check the digest either
		return jks, errors.New("the store's password is wrong")
	}
	return jks, nil
}

func explainPKCS12(err error) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return errors.New("the store's password is wrong or missing")
	}
	return fmt.Errorf("it cannot be read as JKS or PKCS12 (%w); for PEM, set the store's type to PEM", err)
}

// trusted returns the certificates of a trust store.
func (s store) trusted() (certificates []*x509.Certificate, err error) {
	switch {
	case s.pem:
		certificates = pemCertificates(s.data)
	case bytes.HasPrefix(s.data, jksMagic):
		jks, err := s.loadJKS()
		if err != nil {
			return nil, err
		}
		for _, alias := range jks.Aliases() {
			if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
				certificates = appendParsed(certificates, entry.Certificate.Content)
			}
		}
	default:
		certificates, err = pkcs12.DecodeTrustStore(s.data, s.password)
		if err != nil && err.Error() == "pkcs12: no MAC in data" {
			// The store has no password, as a recent JDK's cacerts. Java then takes any.
			certificates, err = pkcs12.DecodeTrustStore(s.data, "")
		}
		if err != nil {
			// One file may serve as both stores.
			if _, _, certificates, _ = pkcs12.DecodeChain(s.data, s.password); len(certificates) == 0 {
				return nil, explainPKCS12(err)
			}
		}
	}
	if len(certificates) == 0 {
		return nil, errors.New("it holds no certificate")
	}
	return certificates, nil
}

// identity returns the key of a key store, with its chain.
func (s store) identity() (tls.Certificate, error) {
	var key crypto.PrivateKey
	var certificates []*x509.Certificate
	var err error
	switch {
	case s.pem:
		key, err = pemKey(s.data, s.keyPassword)
		certificates = pemCertificates(s.data)
	case bytes.HasPrefix(s.data, jksMagic):
		key, certificates, err = s.jksIdentity()
	default:
		var first *x509.Certificate
		if key, first, certificates, err = pkcs12.DecodeChain(s.data, s.password); err != nil {
			err = explainPKCS12(err)
		}
		certificates = append(certificates, first)
	}
	if err != nil {
		return tls.Certificate{}, err
	}
	return chainOf(key, certificates)
}

func (s store) jksIdentity() (key crypto.PrivateKey, certificates []*x509.Certificate, err error) {
	jks, err := s.loadJKS()
	if err != nil {
		return nil, nil, err
	}
	aliases := slices.DeleteFunc(jks.Aliases(), jks.IsTrustedCertificateEntry)
	if len(aliases) != 1 {
		return nil, nil, fmt.Errorf("it must hold one key, but holds %d (%s)", len(aliases), strings.Join(aliases, ", "))
	}
	entry, err := jks.GetPrivateKeyEntry(aliases[0], []byte(s.keyPassword))
	if err != nil {
		return nil, nil, errors.New("the key cannot be decrypted; check ssl.key.password")
	}
	for _, certificate := range entry.CertificateChain {
		certificates = appendParsed(certificates, certificate.Content)
	}
	key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
	return key, certificates, err
}

// chainOf starts at the key's certificate and follows the issuers. A store may
// hold them in any order, some twice, and among others.
func chainOf(key crypto.PrivateKey, certificates []*x509.Certificate) (tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	next := slices.IndexFunc(certificates, func(c *x509.Certificate) bool {
		public, hasEqual := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && hasEqual && public.Equal(signer.Public())
	})
	if next < 0 {
		return tls.Certificate{}, errors.New("it holds no certificate for its key")
	}
	chain := tls.Certificate{PrivateKey: key, Leaf: certificates[next]}
	for next >= 0 {
		last := certificates[next]
		chain.Certificate = append(chain.Certificate, last.Raw)
		certificates = slices.DeleteFunc(certificates, last.Equal)
		next = slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return chain, nil
}
