package record

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/trust"
)

func must[T *envelope.Signer | *envelope.Encrypter | *envelope.DataKey | *ecdh.PrivateKey | *trust.File | []byte](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func trusting(t *testing.T, key ed25519.PublicKey, reportOnly bool) *trust.File {
	dir := t.TempDir()
	for name, text := range map[string][]byte{
		"a.pub":      pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key))}),
		"trust.yaml": []byte("senders: [{name: site, key: a.pub, prefixes: [site]}]"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return must(trust.Open(filepath.Join(dir, "trust.yaml"), reportOnly, slog.New(slog.DiscardHandler)))
}

func whole(path string, content []byte) *chunk.Record {
	size, crc := int64(len(content)), chunk.Checksum(content)
	return &chunk.Record{
		File:  chunk.File{Generation: chunk.Generation{Path: path, Created: time.Now(), ID: "g"}, ChunkSize: size, Size: size, Source: "claimed"},
		Value: bytes.Clone(content), CRC: crc, Last: true, FileCRC: crc,
	}
}

func TestOnlyATrustedRecordNamesAGeneration(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil) // it cannot fail
	_, other, _ := ed25519.GenerateKey(nil)
	site, stranger := must(envelope.NewSigner(private, "")), must(envelope.NewSigner(other, ""))
	enforcing := &Opener{Trust: trusting(t, public, false), Keys: envelope.NewDecrypter()}
	reporting := &Opener{Trust: trusting(t, public, true), Keys: envelope.NewDecrypter()}
	for _, c := range []struct {
		signer       *envelope.Signer
		path, reason string
		altered      bool
	}{
		{site, "site/a", "", false},
		{nil, "site/a", "not signed", false},
		{site, "site/a", "altered", true},
		{site, "other/a", "outside the prefixes", false},
		{stranger, "site/a", "not in the trust file", false},
	} {
		sent := whole(c.path, []byte("content"))
		headers := sent.Headers()
		if c.signer != nil {
			headers = c.signer.Sign(headers, sent.Value)
		}
		if c.altered {
			headers = append(headers, chunk.Header{Key: "file.mode", Value: []byte("4777")})
		}
		if r := reporting.Open(0, 0, headers, sent.Value, nil); r.Chunk == nil || r.File().Sender() != "claimed" {
			t.Errorf("%q: the report mode changed the record: %+v", c.reason, r)
		}
		r := enforcing.Open(0, 0, headers, sent.Value, nil)
		if c.reason == "" {
			if r.Chunk == nil || r.File().Sender() != "site" {
				t.Errorf("a trusted record gives %+v", r)
			}
			continue
		}
		if r.Chunk != nil || r.Fault.Generation != nil || !r.Refusal.Untrusted || !strings.Contains(r.Fault.Reason, c.reason) {
			t.Fatalf("%q: got %+v", c.reason, r)
		}
		if valid := c.signer != nil && !c.altered; r.Refusal.Retryable != valid || valid != (r.Refusal.KeyID != "") {
			t.Errorf("%q: the refusal is %+v", c.reason, r.Refusal)
		}
	}
	if got := reporting.Trust.Untrusted(); got != 4 {
		t.Errorf("the report mode counted %d untrusted records, want 4", got)
	}
}

func TestNoDeadLetterHasAChecksumOfEncryptedContent(t *testing.T) {
	key, content := must(ecdh.X25519().GenerateKey(nil)), bytes.Repeat([]byte("secret "), 100)
	open := func(sent *chunk.Record, keys ...*ecdh.PrivateKey) Record {
		headers, value := must(must(envelope.NewEncrypter(key.PublicKey())).NewDataKey(sent.Generation)).Encrypt(sent, true)
		return (&Opener{Keys: envelope.NewDecrypter(keys...)}).Open(0, 0, headers, value, nil)
	}
	good := open(whole("a", content), key)
	if good.Chunk == nil || !bytes.Equal(good.Chunk.Value, content) || !good.File().Encrypted {
		t.Fatalf("got %+v", good)
	}
	locked := open(whole("a", content))
	if locked.Fault.Generation == nil || !locked.Refusal.Retryable || locked.Refusal.Untrusted {
		t.Errorf("without the key: %v and %+v", locked.Fault, locked.Refusal)
	}
	wrong := whole("a", content)
	wrong.CRC++
	for _, r := range []Record{locked, open(wrong, key), good.Reject("file.path", "is too long")} {
		if told := fmt.Sprintf("%v %s", r.Fault, r.Headers); r.Fault == nil || strings.Contains(told, chunk.FormatCRC(chunk.Checksum(content))) {
			t.Errorf("the dead letter would say %s", told)
		}
	}
}
