package admin

import (
	"crypto"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"chunkline/source/envelope"
)

// KeyPair is a key pair on disk, as PEM files in the forms that openssl uses: PKCS #8 and PKIX.
type KeyPair struct {
	PrivateFile, PublicFile string
	ID                      string
}

// NewSigningKey writes a new Ed25519 pair to name.key and name.pub.
func NewSigningKey(name string) (KeyPair, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return KeyPair{}, fmt.Errorf("generate a key: %w", err)
	}
	return writeKeyPair(name, envelope.KeyID(public), private, public)
}

// NewEncryptionKey writes a new X25519 pair to name.key and name.pub.
func NewEncryptionKey(name string) (KeyPair, error) {
	private, err := ecdh.X25519().GenerateKey(rand.Reader)
	if err != nil {
		return KeyPair{}, fmt.Errorf("generate a key: %w", err)
	}
	return writeKeyPair(name, envelope.KeyID(private.PublicKey().Bytes()), private, private.PublicKey())
}

// writeKeyPair creates both files or neither. The public half goes first, so that no secret is written for a name that is taken.
func writeKeyPair(name, id string, private crypto.PrivateKey, public crypto.PublicKey) (KeyPair, error) {
	pair := KeyPair{PrivateFile: name + ".key", PublicFile: name + ".pub", ID: id}
	privateDER, privateErr := x509.MarshalPKCS8PrivateKey(private)
	publicDER, publicErr := x509.MarshalPKIXPublicKey(public)
	if err := errors.Join(privateErr, publicErr); err != nil {
		return KeyPair{}, fmt.Errorf("encode a key: %w", err)
	}
	if err := createPEM(pair.PublicFile, 0o644, &pem.Block{Type: "PUBLIC KEY", Bytes: publicDER}); err != nil {
		return KeyPair{}, err
	}
	if err := createPEM(pair.PrivateFile, 0o600, &pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}); err != nil {
		return KeyPair{}, errors.Join(err, os.Remove(pair.PublicFile))
	}
	return pair, nil
}

// createPEM writes a new file, and leaves none if that fails. It follows no symbolic link.
func createPEM(path string, mode fs.FileMode, block *pem.Block) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a key is never overwritten; choose another name", path)
	}
	if err != nil {
		return fmt.Errorf("write a key: %w", err)
	}
	if err := errors.Join(pem.Encode(f, block), f.Sync(), f.Close()); err != nil {
		return errors.Join(fmt.Errorf("write a key: %w", err), os.Remove(path))
	}
	return nil
}
