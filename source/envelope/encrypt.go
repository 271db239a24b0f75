package envelope

import (
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/rand"
	"fmt"
	"slices"

	"chunkline/source/chunk"
)

// ValueOverhead is the most by which encryption lengthens a record's value.
const ValueOverhead = maxChecksums + 1 + tagSize

// Encrypter makes data keys that a set of recipients can read. It is safe for concurrent use.
type Encrypter struct {
	ids        []string
	agreements agreements
}

// NewEncrypter returns an encrypter for 1 to MaxRecipients X25519 keys. A key that is given twice counts once.
func NewEncrypter(recipients ...*ecdh.PublicKey) (*Encrypter, error) {
	e := new(Encrypter)
	for i, recipient := range recipients {
		if recipient == nil || recipient.Curve() != ecdh.X25519() {
			return nil, fmt.Errorf("encryption key %d is not an X25519 public key", i+1)
		}
		id := KeyID(recipient.Bytes())
		if slices.Contains(e.ids, id) {
			continue
		}
		if _, err := agree(recipient); err != nil { // only using it shows a point of low order
			return nil, fmt.Errorf("encryption key %s cannot be used: %w", id, err)
		}
		e.ids, e.agreements.recipients = append(e.ids, id), append(e.agreements.recipients, recipient)
	}
	if len(e.ids) == 0 || len(e.ids) > MaxRecipients {
		return nil, fmt.Errorf("there are %d encryption keys, but a record takes 1 to %d", len(e.ids), MaxRecipients)
	}
	return e, nil
}

// Overhead returns the most that Encrypt adds to the size of a Kafka record, ValueOverhead included.
func (e *Encrypter) Overhead() int64 {
	return ValueOverhead + headerCost(headerKeys, len(e.ids)*(entrySize+len(","))) +
		headerCost(headerNonce, 2*nonceSize) + headerCost(headerCodec, max(len(codecNone), len(codecZstd))) +
		headerCost(headerSecrets, 2*maxSecrets)
}

// DataKey encrypts the records of one generation. It is safe for concurrent use.
type DataKey struct {
	aead    cipher.AEAD
	wrapped string // the value of encrypt.keys
}

// NewDataKey makes a random key for a generation. Each record carries its key, so a generation may have several.
func (e *Encrypter) NewDataKey(g chunk.Generation) (*DataKey, error) {
	key := make([]byte, keySize)
	rand.Read(key)
	info := hashInfo(wrapInfo((&chunk.Record{File: chunk.File{Generation: g}}).Headers()))
	with, err := e.agreements.take(info)
	if err != nil {
		return nil, fmt.Errorf("wrap a data key: %w", err)
	}
	keys := make([]wrappedKey, len(with))
	for i, agreement := range with {
		keys[i] = wrappedKey{e.ids[i], agreement.wrap(info, key)}
	}
	aead, err := newAEAD(key)
	if err != nil {
		return nil, fmt.Errorf("make a data key: %w", err)
	}
	return &DataKey{aead: aead, wrapped: formatKeys(keys)}, nil
}

// Encrypt returns the headers and the value of r encrypted. r must be a chunk, a recipe or a reference of the key's generation.
// If compress is set, a chunk or a recipe is compressed first, unless that makes it no smaller.
//
// Encrypt overwrites r.Value and appends to it. With ValueOverhead bytes of spare capacity, the result lies there.
func (k *DataKey) Encrypt(r *chunk.Record, compress bool) ([]chunk.Header, []byte) {
	value := slices.Grow(r.Value, ValueOverhead)
	payload, codec := value, codecNone
	if compress && (r.Base == nil || r.IsRecipe()) {
		scratch := scratches.Get().(*[]byte)
		defer scratches.Put(scratch)
		*scratch = slices.Grow(encoder().EncodeAll(value, (*scratch)[:0]), ValueOverhead)
		if len(*scratch) < len(value) {
			payload, codec = *scratch, codecZstd
		}
	}

	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	headers := slices.DeleteFunc(r.Headers(), func(h chunk.Header) bool {
		return isChecksum(h.Key) || h.Key == headerVersion || h.Key == headerBaseSecret
	})
	if r.Secret != nil {
		headers = append(headers, sealSecrets(k.aead, r))
	}
	version := encryptedVersion
	if len(r.To) > 0 {
		version = addressedVersion
	} else if r.IsRecipe() {
		version = recipeVersion
	}
	headers = append(headers,
		chunk.Header{Key: headerVersion, Value: []byte(version)},
		chunk.Header{Key: headerKeys, Value: []byte(k.wrapped)},
		hexHeader(headerNonce, nonce),
		chunk.Header{Key: headerCodec, Value: []byte(codec)})
	return headers, k.aead.Seal(value[:0], nonce, appendChecksums(payload, r), associatedData(canonicalize(headers)))
}
