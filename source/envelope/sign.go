package envelope

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"

	"chunkline/source/chunk"
)

const signatureContext = "chunkline signature 1"

// ErrUnsigned is Verify's error for a record without a signature.
var ErrUnsigned = errors.New("the record is not signed")

var errAltered = errors.New("the signature does not match, so the record was altered after it was signed")

// Signer signs records. It is safe for concurrent use.
type Signer struct {
	key     ed25519.PrivateKey
	headers []chunk.Header
}

// NewSigner returns a signer whose records name the audience, unless that is empty.
func NewSigner(key ed25519.PrivateKey, audience string) (*Signer, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("the signing key has %d bytes, but an Ed25519 private key has %d", len(key), ed25519.PrivateKeySize)
	}
	derived := ed25519.NewKeyFromSeed(key.Seed())
	if !derived.Equal(key) {
		return nil, errors.New("the signing key's public half does not belong to its seed")
	}
	if err := chunk.CheckSource(audience); err != nil {
		return nil, fmt.Errorf("the audience %w", err)
	}
	s := &Signer{key: derived, headers: []chunk.Header{hexHeader(headerSigner, derived[ed25519.SeedSize:])}}
	if audience != "" {
		s.headers = append(s.headers, chunk.Header{Key: headerAudience, Value: []byte(audience)})
	}
	return s, nil
}

// KeyID returns the KeyID of the signer's public key.
func (s *Signer) KeyID() string { return KeyID(s.key[ed25519.SeedSize:]) }

// Overhead returns the most that Sign adds to the size of a Kafka record.
func (s *Signer) Overhead() int64 {
	size := headerCost(headerSignature, 2*ed25519.SignatureSize)
	for _, h := range s.headers {
		size += headerCost(h.Key, len(h.Value))
	}
	return size
}

// Sign appends the headers of a signature to those of a record, which must already be encrypted if it is to be.
func (s *Signer) Sign(headers []chunk.Header, value []byte) []chunk.Header {
	for _, h := range s.headers {
		headers = append(headers, chunk.Header{Key: h.Key, Value: append([]byte(nil), h.Value...)})
	}
	return append(headers, hexHeader(headerSignature, ed25519.Sign(s.key, signedMessage(canonicalize(headers), value))))
}

// Signature says who signed a record, and for whom.
type Signature struct {
	Key      ed25519.PublicKey
	Audience string // empty if the record names none
}

// Verify checks a record against the public key that it carries. Anyone can make a key, so the caller must still
// decide whether it trusts that one. The error is ErrUnsigned if there is no signature; any other means that the
// record is altered or malformed.
func Verify(headers []chunk.Header, value []byte) (Signature, error) {
	if _, signed := find(headers, headerSignature); !signed {
		return Signature{}, ErrUnsigned
	}
	c := canonicalize(headers)
	if err := c.checkUnique(); err != nil {
		return Signature{}, err
	}
	signature, err := findHex(c, headerSignature, ed25519.SignatureSize)
	if err != nil {
		return Signature{}, err
	}
	key, err := findHex(c, headerSigner, ed25519.PublicKeySize)
	if err != nil {
		return Signature{}, err
	}
	audience, _ := find(c, headerAudience)
	if err := chunk.CheckSource(string(audience)); err != nil {
		return Signature{}, fmt.Errorf("%s: %w", headerAudience, err)
	}
	if !ed25519.Verify(key, signedMessage(c, value), signature) {
		return Signature{}, errAltered
	}
	return Signature{Key: key, Audience: string(audience)}, nil
}

func signedMessage(c canonical, value []byte) []byte {
	sum := sha256.Sum256(value)
	return appendField(c.encode(signatureContext, func(name string) bool { return name == headerSignature }), sum[:])
}
