package envelope

import (
	"crypto/ed25519"
	"fmt"

	"chunkline/source/chunk"
)

const headerKind = "sign.kind"

// Kind is a kind of record that a site signs. It is part of the signature, so that neither a record of another kind
// nor a file's chunk can pass for one.
type Kind string

// The kinds of record that a site signs.
const (
	KindEvent Kind = "event"
	KindEntry Kind = "roster"
)

// SignAs returns the headers that sign a site's record.
func (s *Signer) SignAs(kind Kind, value []byte) []chunk.Header {
	return s.Sign([]chunk.Header{{Key: headerKind, Value: []byte(kind)}}, value)
}

// VerifyAs is Verify for a site's record. It returns the key that has signed it.
func VerifyAs(kind Kind, headers []chunk.Header, value []byte) (ed25519.PublicKey, error) {
	signature, err := Verify(headers, value)
	if err != nil {
		return nil, err
	}
	if signedAs, _ := find(headers, headerKind); Kind(signedAs) != kind {
		return nil, fmt.Errorf("%s: is %s and not %q, so the record was signed for another use", headerKind, quote(string(signedAs)), kind)
	}
	return signature.Key, nil
}
