package kafka

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"chunkline/deploy/testing/services"
)

func issue(t *testing.T) (ca, leaf *services.Certificate) {
	ca, err := services.NewCA(t.TempDir())
	noError(t, err)
	leaf, err = ca.Issue("edge")
	noError(t, err)
	return ca, leaf
}

func readText(t *testing.T, name string) string {
	data, err := os.ReadFile(name)
	noError(t, err)
	return string(data)
}

// stores returns the properties for each kind of store. Every password is "secret".
func stores(t *testing.T, ca, leaf *services.Certificate) map[string]string {
	key, err := x509.MarshalPKCS8PrivateKey(leaf.PrivateKey)
	noError(t, err)
	jks, jksData := keystore.New(), new(bytes.Buffer)
	noError(t, errors.Join(
		jks.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: ca.Leaf.Raw}}),
		jks.SetPrivateKeyEntry("edge", keystore.PrivateKeyEntry{PrivateKey: key, CertificateChain: []keystore.Certificate{{Type: "X.509", Content: leaf.Leaf.Raw}}}, []byte("secret")),
		jks.Store(jksData, []byte("secret")),
	))
	trusted, trustErr := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Leaf}, "secret")
	identity, identityErr := pkcs12.Modern.Encode(leaf.PrivateKey, leaf.Leaf, []*x509.Certificate{ca.Leaf}, "secret")
	encrypted, encryptErr := pkcs8.MarshalPrivateKey(leaf.PrivateKey, []byte("secret"), nil)
	noError(t, errors.Join(trustErr, identityErr, encryptErr))

	files := func(trust, keys string) string {
		return fmt.Sprintf("ssl.truststore.location=%s\nssl.keystore.location=%s\n", writeTemp(t, trust), writeTemp(t, keys))
	}
	inline := func(name string) string {
		return strings.ReplaceAll(strings.TrimSpace(readText(t, name)), "\n", " \\\n  ") + "\n"
	}
	const passwords, asPEM = "ssl.truststore.password=secret\nssl.keystore.password=secret\n", "ssl.truststore.type=PEM\nssl.keystore.type=PEM\n"
	return map[string]string{
		"JKS":             passwords + files(jksData.String(), jksData.String()),
		"PKCS12":          passwords + files(string(trusted), string(identity)),
		"one PKCS12 file": passwords + files(string(identity), string(identity)),
		"encrypted PEM": asPEM + "ssl.key.password=secret\n" +
			files(readText(t, ca.CertFile), string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: encrypted}))+readText(t, leaf.CertFile)),
		"inline PEM": asPEM + "ssl.truststore.certificates=" + inline(ca.CertFile) +
			"ssl.keystore.key=" + inline(leaf.KeyFile) + "ssl.keystore.certificate.chain=" + inline(leaf.CertFile),
	}
}

// handshake connects under the name to a server that wants a certificate from the CA.
func handshake(t *testing.T, properties, name string, ca, server *services.Certificate) error {
	s, err := ReadProperties(writeTemp(t, "security.protocol=SSL\n"+properties), quiet)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{server.Certificate}, ClientCAs: ca.Pool(), ClientAuth: tls.RequireAndVerifyClientCert,
	})
	noError(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			fmt.Fprint(conn, "!")
			conn.Close()
		}
	}()
	config := s.TLS.config()
	config.ServerName = name
	conn, err := tls.Dial("tcp", listener.Addr().String(), config)
	if err != nil {
		return err
	}
	defer conn.Close()
	if n, err := conn.Read(make([]byte, 1)); n == 0 {
		return err
	}
	return nil
}

func TestKeyAndTrustStores(t *testing.T) {
	ca, leaf := issue(t)
	for kind, properties := range stores(t, ca, leaf) {
		if err := handshake(t, properties, "127.0.0.1", ca, leaf); err != nil {
			t.Errorf("%s: %v", kind, err)
		}
		if wrong := strings.ReplaceAll(properties, "=secret", "=hunter2"); wrong != properties {
			if err := handshake(t, wrong, "127.0.0.1", ca, leaf); err == nil || !strings.Contains(err.Error(), "password") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s with a wrong password: %v", kind, err)
			}
		}
	}
}

func TestChainIsVerifiedWithoutTheName(t *testing.T) {
	ca, leaf := issue(t)
	_, untrusted := issue(t)
	const anyName = "ssl.endpoint.identification.algorithm=\n"
	properties := stores(t, ca, leaf)["JKS"]
	if err := handshake(t, properties, "other", ca, leaf); !errors.As(err, new(x509.HostnameError)) {
		t.Errorf("by default, another name gave %v", err)
	}
	noError(t, handshake(t, anyName+properties, "other", ca, leaf))
	if err := handshake(t, anyName+properties, "other", ca, untrusted); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("another CA gave %v", err)
	}
}
