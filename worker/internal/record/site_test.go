package record

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"reflect"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

func TestOnlyTheSitesThatAResendNamesOpenIt(t *testing.T) {
	key := must(ecdh.X25519().GenerateKey(nil))
	public, _, _ := ed25519.GenerateKey(nil) // it cannot fail
	sent := whole("a", []byte("content"))
	sent.To, sent.Resend = []string{"north"}, 3
	headers, value := must(must(envelope.NewEncrypter(key.PublicKey())).NewDataKey(sent.Generation)).Encrypt(sent, false)

	// This site has neither the key nor trust in the sender.
	other := Opener{Trust: trusting(t, public, false), Keys: envelope.NewDecrypter()}.At("south")
	if r := other.Open(7, 1, headers, value, nil); !reflect.DeepEqual(r, Record{Offset: 7, LeaderEpoch: 1}) || other.Trust.Untrusted() != 0 {
		t.Errorf("another site makes %+v of it", r)
	}
	locked := Opener{Keys: envelope.NewDecrypter()}.At("north").Open(7, 1, headers, value, nil)
	if named, _ := chunk.Identify(locked.Headers); locked.Fault == nil || named.Resend != 3 {
		t.Errorf("without the key its dead letter is %+v", locked)
	}
	r := Opener{Keys: envelope.NewDecrypter(key)}.At("north").Open(7, 1, headers, value, nil)
	if r.Chunk == nil || string(r.Chunk.Value) != "content" || r.File().Resend != 3 {
		t.Errorf("the site that it names makes %+v of it", r)
	}
}

func TestHeartbeatsAreVerified(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil) // it cannot fail
	_, other, _ := ed25519.GenerateKey(nil)
	trusted, stranger := must(envelope.NewSigner(private, "")), must(envelope.NewSigner(other, ""))
	opener := &Opener{Trust: trusting(t, public, false)}
	_, headers, value, err := (&chunk.Heartbeat{Source: "claimed", ID: "j", Time: time.Now(), Interval: 60}).Encode()
	if err != nil {
		t.Fatal(err)
	}
	if r := opener.Open(0, 0, trusted.Sign(headers, value), value, nil); r.Heartbeat == nil || r.Signer != "site" {
		t.Errorf("a trusted one gives %+v", r)
	}
	if r := opener.Open(0, 0, stranger.Sign(headers, value), value, nil); !reflect.DeepEqual(r, Record{}) {
		t.Errorf("a stranger's gives %+v", r)
	}
	for _, r := range []Record{opener.Open(0, 0, headers, value, nil), opener.Open(0, 0, trusted.Sign(headers, []byte("other")), value, nil)} {
		if r.Heartbeat != nil || r.Fault == nil || !r.Refusal.Untrusted {
			t.Errorf("one without a valid signature gives %+v", r)
		}
	}
	if r := new(Opener).Open(0, 0, headers, value[1:], nil); r.Fault == nil || r.Fault.Generation != nil {
		t.Errorf("a damaged one gives %+v", r)
	}
}
