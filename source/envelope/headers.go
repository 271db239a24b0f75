// Package envelope signs and encrypts the records of package chunk. docs/reference/record-envelope.md specifies both. A sender
// encrypts (encrypt.go) and then signs (sign.go); a reader verifies and then decrypts (decrypt.go). headers.go has the
// canonical form of the headers, which both authenticate, and keys.go reads keys from PEM files.
package envelope

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"chunkline/source/chunk"
)

const (
	signPrefix      = "sign."
	headerSigner    = "sign.key"
	headerAudience  = "sign.audience"
	headerSignature = "sign.signature"

	encryptPrefix = "encrypt."
	headerKeys    = "encrypt.keys"
	headerNonce   = "encrypt.nonce"
	headerCodec   = "encrypt.codec"
	headerSecrets = "encrypt.secrets"

	headerVersion    = "chunkline"
	headerPath       = "file.path"
	headerCreated    = "file.created"
	headerID         = "file.id"
	headerChunkSize  = "file.chunk-size"
	headerIndex      = "chunk.index"
	headerSize       = "file.size"
	headerCancel     = "file.cancel"
	headerBaseID     = "base.id"
	headerBaseSecret = "base.secret"
	headerCRC        = "chunk.crc64"
	headerFileCRC    = "file.crc64"
	headerSHA256     = "file.sha256"

	plainVersion     = "1"
	encryptedVersion = "2"
	addressedVersion = "3" // whether or not the record is encrypted
	recipeVersion    = "4" // likewise

	// headerFraming is the most that Kafka adds to one of this package's headers: two lengths.
	headerFraming = 4
)

// ofFormat reports whether a header's name belongs to the format. Whole prefixes do, so that this release can
// verify a record with headers that a later one adds.
func ofFormat(name string) bool {
	prefix, _, dotted := strings.Cut(name, ".")
	if !dotted {
		return name == headerVersion
	}
	return prefix == "file" || prefix == "chunk" || prefix == "base" || prefix == "encrypt" || prefix == "sign"
}

// canonical is a record's headers of the format, sorted by name.
type canonical []chunk.Header

func canonicalize(headers []chunk.Header) canonical {
	c := make(canonical, 0, len(headers))
	for _, h := range headers {
		if ofFormat(h.Key) {
			c = append(c, h)
		}
	}
	slices.SortFunc(c, func(a, b chunk.Header) int { return strings.Compare(a.Key, b.Key) })
	return c
}

// checkUnique refuses a repeated name, for which there would be no one order.
func (c canonical) checkUnique() error {
	for i := 1; i < len(c); i++ {
		if c[i].Key == c[i-1].Key {
			return fmt.Errorf("the header %s is given twice", quote(c[i].Key))
		}
	}
	return nil
}

// encode returns the context and then each header's name and value as fields, leaving out the headers that omit
// names. The result has room for one more field of a hash's size.
func (c canonical) encode(context string, omit func(name string) bool) []byte {
	size := len(context) + 64
	for _, h := range c {
		size += 8 + len(h.Key) + len(h.Value)
	}
	b := appendField(make([]byte, 0, size), context)
	for _, h := range c {
		if !omit(h.Key) {
			b = appendField(appendField(b, h.Key), h.Value)
		}
	}
	return b
}

// appendField appends a field's length, as four big-endian bytes, and the field.
func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(field))), field...)
}

// find returns the value of the first header of that name.
func find(headers []chunk.Header, name string) (value []byte, ok bool) {
	for _, h := range headers {
		if h.Key == name {
			return h.Value, true
		}
	}
	return nil, false
}

func hexHeader(name string, value []byte) chunk.Header {
	return chunk.Header{Key: name, Value: hex.AppendEncode(nil, value)}
}

// findHex returns the size bytes that a header gives in hex.
func findHex(headers []chunk.Header, name string, size int) ([]byte, error) {
	text, ok := find(headers, name)
	if !ok {
		return nil, fmt.Errorf("%s: is missing", name)
	}
	value, ok := parseHex(text, size)
	if !ok {
		return nil, fmt.Errorf("%s: is not %d lower-case hex digits", name, 2*size)
	}
	return value, nil
}

// parseHex accepts lower case only, so that a value has one spelling.
func parseHex(text []byte, size int) ([]byte, bool) {
	if len(text) != 2*size || bytes.ContainsAny(text, "ABCDEF") {
		return nil, false
	}
	value, err := hex.AppendDecode(nil, text)
	return value, err == nil
}

// headerCost is the most that a header with a value of that length adds to a Kafka record.
func headerCost(name string, length int) int64 { return int64(headerFraming + len(name) + length) }

func quote(text string) string { return strconv.Quote(chunk.Shorten(text, 64)) }
