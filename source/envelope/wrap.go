package envelope

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hpke"
	"fmt"
	"strings"

	"chunkline/source/chunk"
)

// MaxRecipients is the most keys that a record can be encrypted to.
const MaxRecipients = 16

const (
	wrapContext       = "chunkline key 1"
	encryptionContext = "chunkline encryption 1"

	keySize   = 32
	nonceSize = 12
	tagSize   = 16
	// wrappedSize is that of HPKE's encapsulated X25519 key, and of the data key with its tag.
	wrappedSize = 32 + keySize + tagSize
	// entrySize is the length of one recipient's text in encrypt.keys.
	entrySize = 2*keyIDSize + len(":") + 2*wrappedSize
)

// wrappedKey is a data key as one recipient can read it.
type wrappedKey struct {
	recipient string // a KeyID
	sealed    []byte
}

// wrapInfo is HPKE's info. It ties a data key to the generation that the headers name.
func wrapInfo(headers []chunk.Header) []byte {
	info := appendField(nil, wrapContext)
	for _, name := range []string{headerPath, headerCreated, headerID} {
		value, _ := find(headers, name)
		info = appendField(info, value)
	}
	return info
}

func unwrap(recipient hpke.PrivateKey, info, sealed []byte) ([]byte, error) {
	return hpke.Open(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), info, sealed)
}

// formatKeys returns the value of encrypt.keys.
func formatKeys(keys []wrappedKey) string {
	entries := make([]string, len(keys))
	for i, k := range keys {
		entries[i] = fmt.Sprintf("%s:%x", k.recipient, k.sealed)
	}
	return strings.Join(entries, ",")
}

func parseKeys(text []byte) ([]wrappedKey, error) {
	var keys []wrappedKey
	for entry := range bytes.SplitSeq(text, []byte(",")) {
		id, rest, _ := bytes.Cut(entry, []byte(":"))
		_, validID := parseHex(id, keyIDSize)
		sealed, validKey := parseHex(rest, wrappedSize)
		if !validID || !validKey || len(keys) == MaxRecipients {
			return nil, fmt.Errorf("%s: is not 1 to %d key ids, each with a wrapped key", headerKeys, MaxRecipients)
		}
		keys = append(keys, wrappedKey{string(id), sealed})
	}
	return keys, nil
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// associatedData is every header of the format but those of the signature, which is made afterwards.
func associatedData(c canonical) []byte {
	return c.encode(encryptionContext, func(name string) bool { return strings.HasPrefix(name, signPrefix) })
}
