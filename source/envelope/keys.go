package envelope

import (
	"crypto"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"strings"

	"chunkline/source/userfile"
)

const (
	keyIDSize = 16

	signingKey    = "an Ed25519 private key, for signing"
	verifyingKey  = "an Ed25519 public key, for verifying signatures"
	encryptionKey = "an X25519 public key, for encrypting"
	decryptionKey = "an X25519 private key, for decrypting"
)

// KeyID returns the fingerprint of a raw public key: the first 128 bits of its SHA-256, in hex.
func KeyID(public []byte) string {
	sum := sha256.Sum256(public)
	return hex.EncodeToString(sum[:keyIDSize])
}

// ReadSigningKey reads an Ed25519 private key from a PEM file in PKCS #8.
func ReadSigningKey(path string) (ed25519.PrivateKey, error) {
	return readKey[ed25519.PrivateKey](path, signingKey, `the .key file from "chunkline keygen sign NAME"`)
}

// ReadVerifyingKey reads an Ed25519 public key from a PEM file in PKIX.
func ReadVerifyingKey(path string) (ed25519.PublicKey, error) {
	return readKey[ed25519.PublicKey](path, verifyingKey, `the .pub file from "chunkline keygen sign NAME"`)
}

// ReadEncryptionKey reads an X25519 public key from a PEM file in PKIX.
func ReadEncryptionKey(path string) (*ecdh.PublicKey, error) {
	return readKey[*ecdh.PublicKey](path, encryptionKey, `the .pub file from "chunkline keygen encrypt NAME"`)
}

// ReadDecryptionKey reads an X25519 private key from a PEM file in PKCS #8.
func ReadDecryptionKey(path string) (*ecdh.PrivateKey, error) {
	return readKey[*ecdh.PrivateKey](path, decryptionKey, `the .key file from "chunkline keygen encrypt NAME"`)
}

// anyKey is a key of either half and any algorithm, as crypto/x509 returns it.
type anyKey crypto.PublicKey

func readKey[K anyKey](path, needed, example string) (key K, err error) {
	data, err := userfile.Text(path)
	if err != nil {
		return key, fmt.Errorf("read a key: %w", err)
	}
	parsed, held := parseKey(data)
	key, ok := parsed.(K)
	if !ok {
		return key, fmt.Errorf("%s holds %s; it must hold %s, such as %s", path, held, needed, example)
	}
	return key, nil
}

// parseKey returns the key in a PEM file, or nil, and says in words what the file holds.
func parseKey(data []byte) (key anyKey, held string) {
	block, rest := pem.Decode(data)
	if block == nil {
		if strings.HasPrefix(string(data), "ssh-") {
			return nil, "a public key in OpenSSH's format, not PEM"
		}
		return nil, "no PEM data"
	}
	if second, _ := pem.Decode(rest); second != nil {
		return nil, "more than one PEM block"
	}
	var err error
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED"):
		return nil, `a private key that is protected by a passphrase, which "openssl pkey" can remove`
	case block.Type == "PRIVATE KEY":
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	case block.Type == "PUBLIC KEY":
		key, err = x509.ParsePKIXPublicKey(block.Bytes)
	case block.Type == "OPENSSH PRIVATE KEY":
		return nil, "a private key in OpenSSH's format, not PKCS #8"
	case strings.HasPrefix(block.Type, "RSA "):
		return nil, "an RSA key"
	default:
		return nil, "a PEM block of type " + quote(block.Type)
	}
	if err != nil {
		return nil, "a " + strings.ToLower(block.Type) + " that is damaged or of an unsupported algorithm"
	}
	return key, describeKey(key)
}

func describeKey(key anyKey) string {
	switch key.(type) {
	case ed25519.PrivateKey:
		return signingKey
	case ed25519.PublicKey:
		return verifyingKey
	case *ecdh.PublicKey: // crypto/x509 uses these two types for X25519 alone
		return encryptionKey
	case *ecdh.PrivateKey:
		return decryptionKey
	case *rsa.PrivateKey, *rsa.PublicKey:
		return "an RSA key"
	case *ecdsa.PrivateKey, *ecdsa.PublicKey:
		return "an ECDSA key"
	}
	return "a key of an unsupported algorithm"
}
