package envelope

import (
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	"chunkline/source/chunk"
)

// cachedKeys bounds a Decrypter's cache, at about a kilobyte for each key.
const cachedKeys = 1024

var errUndecryptable = errors.New("the record does not decrypt, so it was altered after it was encrypted")

// NoKeyError says that a record is encrypted to none of a Decrypter's keys.
type NoKeyError struct {
	Recipients []string // the KeyIDs of the keys that can decrypt it
}

func (e *NoKeyError) Error() string {
	return "no decryption key fits: the record is encrypted to " + strings.Join(e.Recipients, ", ")
}

// Encrypted reports whether a record says that it is encrypted.
func Encrypted(headers []chunk.Header) bool {
	version, _ := find(headers, headerVersion)
	if string(version) != encryptedVersion && string(version) != addressedVersion && string(version) != recipeVersion {
		return false
	}
	_, ok := find(headers, headerKeys)
	return ok
}

func isRecipe(headers []chunk.Header) bool {
	version, _ := find(headers, headerVersion)
	return string(version) == recipeVersion
}

// Decrypter decrypts records with any of a set of keys. It is safe for concurrent use.
type Decrypter struct {
	keys map[string]hpke.PrivateKey // by KeyID

	mu sync.Mutex
	// cache has data keys by the hash of their wrapped form and their generation.
	cache map[[sha256.Size]byte]cipher.AEAD
}

// NewDecrypter returns a decrypter for X25519 keys. Without any, every encrypted record gives a *NoKeyError.
func NewDecrypter(keys ...*ecdh.PrivateKey) *Decrypter {
	d := &Decrypter{keys: map[string]hpke.PrivateKey{}, cache: map[[sha256.Size]byte]cipher.AEAD{}}
	for _, key := range keys {
		// A key on another curve is the recipient of no record.
		if private, err := hpke.NewDHKEMPrivateKey(key); err == nil && key.Curve() == ecdh.X25519() {
			d.keys[KeyID(key.PublicKey().Bytes())] = private
		}
	}
	return d
}

// Decrypt returns the headers and the value of the equivalent plain record, which has no signature and is still to be
// checked by a chunk.Decoder. A record that is not encrypted is returned as it is.
//
// Decrypt does not change headers. It may overwrite value, also when it fails, unless the error is a *NoKeyError.
// No error quotes the plaintext. Anyone can encrypt to a public key, so success does not show who sent the record.
func (d *Decrypter) Decrypt(headers []chunk.Header, value []byte) ([]chunk.Header, []byte, error) {
	if !Encrypted(headers) {
		return headers, value, nil
	}
	c := canonicalize(headers)
	compressed, err := checkEncrypted(c)
	if err != nil {
		return nil, nil, err
	}
	nonce, err := findHex(c, headerNonce, nonceSize)
	if err != nil {
		return nil, nil, err
	}
	aead, err := d.dataKey(c)
	if err != nil {
		return nil, nil, err
	}
	plaintext, err := aead.Open(value[:0], nonce, value, associatedData(c))
	if err != nil {
		return nil, nil, errUndecryptable
	}
	baseSecret, err := openSecrets(aead, c)
	if err != nil {
		return nil, nil, err
	}
	payload, checksums, err := cutChecksums(plaintext)
	if err == nil && compressed {
		payload, err = inflate(payload, chunkLimit(c))
	}
	if err != nil {
		return nil, nil, err
	}
	return append(append(plainHeaders(headers), checksums...), baseSecret...), payload, nil
}

// checkEncrypted checks which headers an encrypted record has, and reports whether its payload is compressed.
func checkEncrypted(c canonical) (compressed bool, err error) {
	if err := c.checkUnique(); err != nil {
		return false, err
	}
	for _, h := range c {
		if isChecksum(h.Key) || h.Key == headerCancel || h.Key == headerBaseSecret {
			return false, fmt.Errorf("%s: is not allowed on an encrypted record", h.Key)
		}
	}
	codec, _ := find(c, headerCodec)
	_, isReference := find(c, headerBaseID)
	switch {
	case string(codec) == codecNone:
		return false, nil
	case string(codec) != codecZstd:
		return false, fmt.Errorf("%s: %s is not %s or %s", headerCodec, quote(string(codec)), codecNone, codecZstd)
	case isReference && !isRecipe(c):
		return false, fmt.Errorf("%s: a reference is never compressed", headerCodec)
	}
	return true, nil
}

// plainHeaders returns an encrypted record's headers without those of the envelope, and with the plain record's version.
func plainHeaders(headers []chunk.Header) []chunk.Header {
	_, isReference := find(headers, headerBaseID)
	plain := make([]chunk.Header, 0, len(headers))
	for _, h := range headers {
		if h.Key == headerVersion && !isReference && string(h.Value) == encryptedVersion {
			h.Value = []byte(plainVersion)
		}
		if !strings.HasPrefix(h.Key, encryptPrefix) && !strings.HasPrefix(h.Key, signPrefix) {
			plain = append(plain, h)
		}
	}
	return plain
}

// dataKey tries only the first wrapped key that is for d, so that a record costs at most one key agreement.
func (d *Decrypter) dataKey(c canonical) (cipher.AEAD, error) {
	text, _ := find(c, headerKeys)
	wrapped, err := parseKeys(text)
	if err != nil {
		return nil, err
	}
	var recipients []string
	for _, w := range wrapped {
		if _, ok := d.keys[w.recipient]; ok {
			return d.unwrap(w, wrapInfo(c))
		}
		recipients = append(recipients, w.recipient)
	}
	return nil, &NoKeyError{Recipients: recipients}
}

func (d *Decrypter) unwrap(w wrappedKey, info []byte) (cipher.AEAD, error) {
	id := sha256.Sum256(appendField(appendField(info, w.recipient), w.sealed))
	d.mu.Lock()
	aead, ok := d.cache[id]
	d.mu.Unlock()
	if ok {
		return aead, nil
	}

	key, err := unwrap(d.keys[w.recipient], info, w.sealed)
	if err != nil {
		return nil, errUndecryptable
	}
	if aead, err = newAEAD(key); err != nil {
		return nil, fmt.Errorf("use the record's data key: %w", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.cache) >= cachedKeys {
		for victim := range d.cache { // the order is random
			delete(d.cache, victim)
			break
		}
	}
	d.cache[id] = aead
	return aead, nil
}
