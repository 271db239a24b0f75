package envelope_test

import (
	"crypto/ecdh"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

// A Decrypter unwraps with crypto/hpke, so this also shows that what is wrapped is ordinary HPKE.
func TestKeyAgreementIsSharedOnlyByDifferentGenerationsAndBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		private, err := ecdh.X25519().GenerateKey(rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		encrypter, err := envelope.NewEncrypter(private.PublicKey())
		if err != nil {
			t.Fatal(err)
		}
		encapsulated := func(path string) string {
			r := chunk.Record{File: chunk.File{Generation: chunk.Generation{Path: path, ID: "g", Created: time.Unix(1, 0)}, ChunkSize: 8}, Value: []byte("text")}
			key, err := encrypter.NewDataKey(r.Generation)
			if err != nil {
				t.Fatal(err)
			}
			headers, value := key.Encrypt(&r, false)
			if _, plain, err := envelope.NewDecrypter(private).Decrypt(headers, value); err != nil || string(plain) != "text" {
				t.Fatalf("%s is decrypted to %q, %v", path, plain, err)
			}
			for _, h := range headers {
				if _, wrapped, _ := strings.Cut(string(h.Value), ":"); h.Key == "encrypt.keys" {
					return wrapped[:64]
				}
			}
			t.Fatalf("%s has no wrapped key", path)
			return ""
		}

		first := encapsulated("a")
		if encapsulated("b") != first {
			t.Error("the next generation has an agreement of its own")
		}
		second := encapsulated("a")
		if second == first {
			t.Fatal("two keys of one generation are wrapped with the same key and nonce")
		}
		time.Sleep(time.Second) // of the bubble's clock
		synctest.Wait()
		third := encapsulated("c")
		if third == second {
			t.Error("an agreement is still used after a second")
		}
		for i := 1; i <= 1024; i++ {
			if shared := encapsulated(fmt.Sprint(i)) == third; shared != (i < 1024) {
				t.Fatalf("generation %d shares the agreement: %t", i+1, shared)
			}
		}
	})
}
