package envelope_test

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

// The fuzz targets take headers as lines of key=value.

func addSeeds(f *testing.F, v vectors) {
	for _, seed := range slices.Concat(v.Valid, v.Invalid) {
		var lines []string
		for _, h := range seed.Headers.list() {
			lines = append(lines, h.Key+"="+string(h.Value))
		}
		f.Add(strings.Join(lines, "\n"), []byte(seed.Value))
	}
}

func parseHeaders(text string) (headers []chunk.Header) {
	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, "=")
		headers = append(headers, chunk.Header{Key: key, Value: []byte(value)})
	}
	return headers
}

func checkMessage(t *testing.T, err error) {
	if message := err.Error(); message != chunk.Shorten(message, 1024) {
		t.Fatalf("the error is not short, valid text: %q", message)
	}
}

// matches reports whether a record has all that the vector has, its foreign header apart.
func matches(v vector, headers []chunk.Header, value []byte) bool {
	got := setOf(headers)
	for name, want := range v.Headers {
		if got[name] != want && name != "mirror.source" {
			return false
		}
	}
	return bytes.Equal(value, v.Value)
}

func FuzzVerify(f *testing.F) {
	v := load(f, "signatures.json")
	addSeeds(f, v)
	f.Fuzz(func(t *testing.T, text string, value []byte) {
		headers := parseHeaders(text)
		signature, err := envelope.Verify(headers, value)
		if err != nil {
			checkMessage(t, err)
		} else if bytes.Equal(signature.Key, v.PublicKey) && !slices.ContainsFunc(v.Valid, func(v vector) bool { return matches(v, headers, value) }) {
			t.Fatal("a record verifies that the key never signed")
		}
	})
}

func FuzzDecrypt(f *testing.F) {
	v := load(f, "encryption.json")
	addSeeds(f, v)
	f.Fuzz(func(t *testing.T, text string, value []byte) {
		headers := parseHeaders(text)
		if size := envelope.PlaintextSize(headers, value); size < 0 || size > chunk.MaxChunkSize+64 {
			t.Fatalf("PlaintextSize is %d", size)
		}
		plain, payload, err := decrypter.Decrypt(headers, bytes.Clone(value))
		if err != nil {
			checkMessage(t, err)
		} else if envelope.Encrypted(headers) && !slices.ContainsFunc(v.Valid, func(v vector) bool {
			return bytes.Equal(value, v.Value) && matches(*v.Plain, plain, payload)
		}) {
			t.Fatal("a record decrypts that was never encrypted")
		}
	})
}

// FuzzDecryptPayload gets past the cipher, as anyone with the public key can.
func FuzzDecryptPayload(f *testing.F) {
	f.Add([]byte("to be or not to be, "), uint8(20), uint16(400))
	f.Add([]byte{0}, uint8(255), uint16(100))
	f.Fuzz(func(t *testing.T, piece []byte, repeats uint8, limit uint16) {
		r := chunk.Record{File: chunk.File{ChunkSize: int64(limit), Size: chunk.UnknownSize}, Value: bytes.Repeat(piece, int(repeats))}
		w := encrypt(r, true)
		tooLong := envelope.PlaintextSize(w.headers, w.value) > 0 && len(r.Value) > int(limit)
		if _, got, err := decrypter.Decrypt(w.headers, w.value); tooLong != (err != nil) || err == nil && !bytes.Equal(got, r.Value) {
			t.Fatalf("%d bytes with a limit of %d came back as %d, %v", len(r.Value), limit, len(got), err)
		}
	})
}

// FuzzDecryptPlaintext encrypts any bytes under a vector's headers, so that they reach the checksums and the codec.
func FuzzDecryptPlaintext(f *testing.F) {
	valid := load(f, "encryption.json").Valid
	for i, v := range valid {
		f.Add(uint8(i), []byte(v.Plaintext))
	}
	f.Fuzz(func(t *testing.T, which uint8, plaintext []byte) {
		v := valid[int(which)%len(valid)]
		aead := must(cipher.NewGCM(must(aes.NewCipher(v.DataKey))))
		headers, value := v.Headers.list(), aead.Seal(nil, must(hex.DecodeString(v.Headers["encrypt.nonce"])), plaintext, v.AssociatedData)
		limit := max(envelope.PlaintextSize(headers, value), int64(len(plaintext)))
		switch _, payload, err := decrypter.Decrypt(headers, value); {
		case err != nil && bytes.Equal(plaintext, v.Plaintext):
			t.Fatalf("the vector's own plaintext is refused: %v", err)
		case err != nil:
			checkMessage(t, err)
		case int64(len(payload)) > limit:
			t.Fatalf("the payload has %d bytes, but %d were announced", len(payload), limit)
		}
	})
}
