package envelope_test

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

type headerSet map[string]string

func (s headerSet) list() []chunk.Header {
	var headers []chunk.Header
	for _, key := range slices.Sorted(maps.Keys(s)) {
		headers = append(headers, chunk.Header{Key: key, Value: []byte(s[key])})
	}
	return headers
}

func setOf(headers []chunk.Header) headerSet {
	s := headerSet{}
	for _, h := range headers {
		s[h.Key] = string(h.Value)
	}
	return s
}

type vector struct {
	Why, Error string
	Headers    headerSet
	Value      hexBytes
	Plain      *vector

	DataKey, AssociatedData, Plaintext hexBytes
}

type vectors struct {
	PrivateKey, PublicKey hexBytes
	KeyID                 string
	Valid, Invalid        []vector
}

func load(tb testing.TB, name string) vectors {
	tb.Helper()
	var v vectors
	if err := json.Unmarshal(must(os.ReadFile("testdata/"+name)), &v); err != nil {
		tb.Fatal(err)
	}
	if len(v.Valid) == 0 || len(v.Invalid) == 0 || envelope.KeyID(v.PublicKey) != v.KeyID {
		tb.Fatal("a section of the vectors is empty, or their key id is not their key's")
	}
	return v
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var withReferences = chunk.Decoder{References: true, Addressed: true, Recipes: true}

func TestSignatureVectors(t *testing.T) {
	vectors := load(t, "signatures.json")
	for _, v := range vectors.Valid {
		audience := v.Headers["sign.audience"]
		got, err := envelope.Verify(v.Headers.list(), v.Value)
		if err != nil || !bytes.Equal(got.Key, vectors.PublicKey) || got.Audience != audience {
			t.Errorf("%s: got %+v, %v", v.Why, got, err)
		}
		unsigned := slices.DeleteFunc(v.Headers.list(), func(h chunk.Header) bool { return strings.HasPrefix(h.Key, "sign.") })
		signer := must(envelope.NewSigner(ed25519.NewKeyFromSeed(vectors.PrivateKey), audience))
		if signed := setOf(signer.Sign(unsigned, v.Value)); !maps.Equal(signed, v.Headers) {
			t.Errorf("%s: it is signed as %v", v.Why, signed)
		}
	}
	for _, v := range vectors.Invalid {
		if _, err := envelope.Verify(v.Headers.list(), v.Value); err == nil || errors.Is(err, envelope.ErrUnsigned) != (v.Error == "unsigned") {
			t.Errorf("%s: got %v, want it %s", v.Why, err, v.Error)
		}
	}
}

func TestEncryptionVectors(t *testing.T) { checkEncryption(t, load(t, "encryption.json")) }

func TestSealedVectors(t *testing.T) { checkEncryption(t, load(t, "sealed.json")) }

func checkEncryption(t *testing.T, vectors vectors) {
	d := envelope.NewDecrypter(must(ecdh.X25519().NewPrivateKey(vectors.PrivateKey)))
	for _, v := range vectors.Valid {
		for _, decoder := range []chunk.Decoder{{}, withReferences} {
			_, err := decoder.Decode(v.Headers.list(), v.Value)
			if fault, ok := errors.AsType[*chunk.Error](err); !ok || !strings.Contains(fault.Reason, "is encrypted") || fault.Generation != nil {
				t.Errorf("%s: decoding it undecrypted gives %v", v.Why, err)
			}
		}
		headers, value, err := d.Decrypt(v.Headers.list(), v.Value)
		if err != nil || !maps.Equal(setOf(headers), v.Plain.Headers) || !bytes.Equal(value, v.Plain.Value) {
			t.Errorf("%s: got %v, %x, %v", v.Why, setOf(headers), value, err)
		}
		if _, err := withReferences.Decode(headers, value); err != nil {
			t.Errorf("%s: %v", v.Why, err)
		}
	}
	for _, v := range vectors.Invalid {
		_, _, err := d.Decrypt(v.Headers.list(), v.Value)
		if _, noKey := errors.AsType[*envelope.NoKeyError](err); err == nil || noKey != (v.Error == "no key") {
			t.Errorf("%s: got %v, want %q", v.Why, err, v.Error)
		}
	}
}
