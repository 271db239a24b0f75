package envelope

import (
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"chunkline/source/chunk"
)

// Anyone can encrypt to a public key, and so could add records to another sender's generation, or refer to it, and
// learn from the answers whether a guess at its content is right. A generation with a sealed id therefore takes only
// records that have the id's secret. It travels in encrypt.secrets, under the record's own data key.

const (
	secretsContext = "chunkline secrets 1"
	// maxSecrets is the length of encrypt.secrets, in bytes, when it has a base's secret too.
	maxSecrets = nonceSize + 2*chunk.SecretSize + tagSize
)

// ErrNotItsSender is the error for a record that names a sealed id without proving it. Anyone may have written such a
// record, so it says nothing about that generation.
var ErrNotItsSender = errors.New("the record names a sealed generation, but is not encrypted with that generation's secret")

// sealSecrets returns the header that has r's secret, and that of its base if it has one.
func sealSecrets(aead cipher.AEAD, r *chunk.Record) chunk.Header {
	nonce := make([]byte, nonceSize, maxSecrets)
	rand.Read(nonce)
	return hexHeader(headerSecrets, aead.Seal(nonce, nonce, slices.Concat(r.Secret, r.BaseSecret), []byte(secretsContext)))
}

// openSecrets checks a record's secret against its id, and returns the plain record's header for its base's secret, if any.
func openSecrets(aead cipher.AEAD, c canonical) ([]chunk.Header, error) {
	var secrets []byte
	if text, ok := find(c, headerSecrets); ok {
		sealed, valid := parseHex(text, len(text)/2)
		if !valid || len(sealed) != maxSecrets && len(sealed) != maxSecrets-chunk.SecretSize {
			return nil, fmt.Errorf("%s: is not one or two encrypted secrets", headerSecrets)
		}
		secrets, _ = aead.Open(nil, sealed[:nonceSize], sealed[nonceSize:], []byte(secretsContext)) // one under another key proves nothing
	}
	own := secrets[:min(len(secrets), chunk.SecretSize)]
	if id, _ := find(c, headerID); chunk.Sealed(string(id)) && !chunk.Secret(own).Proves(string(id)) {
		return nil, ErrNotItsSender
	}
	if base := secrets[len(own):]; len(base) > 0 {
		return []chunk.Header{hexHeader(headerBaseSecret, base)}, nil
	}
	return nil, nil
}
