package envelope_test

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chunkline/source/envelope"
)

const samples = "testdata/openssl/"

var (
	signingKey    = must(envelope.ReadSigningKey(samples + "ed25519.key"))
	decryptionKey = must(envelope.ReadDecryptionKey(samples + "x25519.key"))
)

func newRecipient() *ecdh.PrivateKey { return must(ecdh.X25519().GenerateKey(rand.Reader)) }

func TestKeysFromOpenSSLAreRead(t *testing.T) {
	if public := must(envelope.ReadVerifyingKey(samples + "ed25519.pub")); !public.Equal(signingKey.Public()) || !bytes.Equal(public, load(t, "signatures.json").PublicKey) {
		t.Errorf("the verifying key is %x", public)
	}
	if public := must(envelope.ReadEncryptionKey(samples + "x25519.pub")); !public.Equal(decryptionKey.Public()) || !bytes.Equal(public.Bytes(), load(t, "encryption.json").PublicKey) {
		t.Errorf("the encryption key is %x", public.Bytes())
	}
}

func errorOf[K any](read func(string) (K, error)) func(string) error {
	return func(path string) error {
		_, err := read(path)
		return err
	}
}

func TestAWrongKeyFileIsRefusedByName(t *testing.T) {
	write := func(content string) string {
		path := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	block := func(kind string) string { return "-----BEGIN " + kind + "-----\nAAAA\n-----END " + kind + "-----\n" }
	files := map[string]string{
		samples + "ed25519.key":    "an Ed25519 private key",
		samples + "ed25519.pub":    "an Ed25519 public key",
		samples + "x25519.key":     "an X25519 private key",
		samples + "x25519.pub":     "an X25519 public key",
		samples + "rsa.pub":        "an RSA key",
		samples + "p256.key":       "an ECDSA key",
		samples + "ed448.key":      "a private key that is damaged or of an unsupported algorithm",
		samples + "passphrase.key": "a private key that is protected by a passphrase",

		write(""):                           "no PEM data",
		write("ssh-ed25519 AAAA"):           "a public key in OpenSSH's format",
		write(block("OPENSSH PRIVATE KEY")): "a private key in OpenSSH's format",
		write(block("RSA PRIVATE KEY")):     "an RSA key",
		write(block("CERTIFICATE")):         `a PEM block of type "CERTIFICATE"`,
		write(block("PUBLIC KEY")):          "a public key that is damaged",
		write(block("A") + block("B")):      "more than one PEM block",
	}
	for needed, read := range map[string]func(string) error{
		"an Ed25519 private key": errorOf(envelope.ReadSigningKey),
		"an Ed25519 public key":  errorOf(envelope.ReadVerifyingKey),
		"an X25519 private key":  errorOf(envelope.ReadDecryptionKey),
		"an X25519 public key":   errorOf(envelope.ReadEncryptionKey),
	} {
		for path, held := range files {
			err := read(path)
			if held != needed && (err == nil || !strings.HasPrefix(err.Error(), path+" holds "+held) || !strings.Contains(err.Error(), "must hold "+needed)) {
				t.Errorf("reading %s as %s: %v", held, needed, err)
			}
		}
		for _, path := range []string{samples + "missing", t.TempDir()} {
			if err := read(path); err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("reading %s: %v", path, err)
			}
		}
	}
}

func TestUnusableKeysAreRefused(t *testing.T) {
	signer := func(key ed25519.PrivateKey, audience string) error {
		_, err := envelope.NewSigner(key, audience)
		return err
	}
	encrypter := func(keys ...*ecdh.PublicKey) error {
		_, err := envelope.NewEncrypter(keys...)
		return err
	}
	var many []*ecdh.PublicKey
	for range envelope.MaxRecipients + 1 {
		many = append(many, newRecipient().PublicKey())
	}
	for want, err := range map[string]error{
		"has 32 bytes":                signer(signingKey.Seed(), ""),
		"does not belong to its seed": signer(slices.Concat(signingKey.Seed(), make([]byte, 32)), ""),
		"audience has a control":      signer(signingKey, "a\n"),
		"there are 0":                 encrypter(),
		"there are 17":                encrypter(many...),
		"key 2 is not an X25519":      encrypter(many[0], nil),
		"key 1 is not an X25519":      encrypter(must(ecdh.P256().GenerateKey(rand.Reader)).PublicKey()),
		"cannot be used":              encrypter(must(ecdh.X25519().NewPublicKey(make([]byte, 32)))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
