package source_test

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/event"
)

// sign makes the sender sign with a new key, and returns that key's id.
func (r *rig) sign() string {
	public, private, err := ed25519.GenerateKey(nil)
	r.must(err)
	r.cfg.SignKey, r.cfg.Audience = private, "prod"
	return envelope.KeyID(public)
}

// seal makes the sender sign, and encrypt to some new keys.
func (r *rig) seal(recipients int) {
	r.sign()
	for range recipients {
		key, err := ecdh.X25519().GenerateKey(rand.Reader)
		r.must(err)
		r.cfg.EncryptTo, r.decrypter = append(r.cfg.EncryptTo, key.PublicKey()), envelope.NewDecrypter(key)
	}
}

// open checks that a record is signed and encrypted as the settings say, and returns the plain one.
func (r *rig) open(headers []chunk.Header, value []byte) ([]chunk.Header, []byte) {
	r.Helper()
	if r.mixed && !slices.ContainsFunc(headers, func(h chunk.Header) bool { return h.Key == "sign.key" }) {
		return headers, value
	}
	if r.cfg.SignKey != nil {
		if got, err := envelope.Verify(headers, value); err != nil || !got.Key.Equal(r.cfg.SignKey.Public()) || got.Audience != r.cfg.Audience {
			r.Fatalf("the signature of %q is %+v, %v", headers, got, err)
		}
	}
	if r.decrypter == nil || slices.ContainsFunc(headers, func(h chunk.Header) bool { return h.Key == "file.cancel" }) {
		return headers, value
	}
	if !envelope.Encrypted(headers) {
		r.Fatalf("%q is not encrypted", headers)
	}
	headers, value, err := r.decrypter.Decrypt(headers, bytes.Clone(value))
	r.must(err)
	return headers, value
}

// unreadable checks that Kafka holds neither content nor checksums of g, and returns the size of its values there.
func (r *rig) unreadable(g *generation) (size int) {
	r.Helper()
	for _, rec := range g.records {
		stored := slices.Concat(rec.raw.Key, rec.raw.Value)
		for _, h := range rec.raw.Headers {
			stored = append(stored, h.Value...)
		}
		sum := sha256.Sum256(rec.Value)
		secrets := [][]byte{rec.Value[:min(len(rec.Value), 32)], binary.BigEndian.AppendUint64(nil, rec.CRC), sum[:]}
		if rec.Last {
			secrets = append(secrets, binary.BigEndian.AppendUint64(nil, rec.FileCRC), rec.SHA256)
		}
		for _, secret := range secrets {
			if len(secret) >= 8 && (bytes.Contains(stored, secret) || bytes.Contains(stored, hex.AppendEncode(nil, secret))) {
				r.Errorf("%s: chunk %d shows %x", g.Path, rec.Index, secret)
			}
		}
		if rec.codec != kgo.CodecNone {
			r.Errorf("%s: Kafka's compression is on for chunk %d", g.Path, rec.Index)
		}
		size += len(rec.raw.Value)
	}
	return size
}

// dataKeys returns how many data keys g's records have.
func dataKeys(g *generation) int {
	keys := map[string]bool{}
	for _, rec := range g.records {
		for _, h := range rec.raw.Headers {
			if h.Key == "encrypt.keys" {
				keys[string(h.Value)] = true
			}
		}
	}
	return len(keys)
}

func TestEncryptedFilesAreUnreadableAndTextIsCompressed(t *testing.T) {
	for _, compression := range []source.Compression{source.CompressAuto, source.CompressNone, source.CompressLZ4} {
		t.Run(string(compression), func(t *testing.T) {
			r := newRig(t)
			r.seal(2)
			r.cfg.Compression, r.cfg.ChunkSize = compression, 64<<10
			files := map[string][]byte{"random": r.write("random", 3<<20), "empty": r.write("empty", 0)}
			for name, lines := range map[string]int{"text": 100_000, "short text": 50} {
				files[name] = bytes.Repeat([]byte("patient 7 is doing well\n"), lines)
				r.must(os.WriteFile(r.local(name), files[name], 0o600))
			}
			r.must(r.send(r.dir).wait())
			received := r.received()
			for name, data := range files {
				g := r.expect(received[name], data)
				if size := r.unreadable(g); size < len(data)/2 != (strings.HasSuffix(name, "text") && compression != source.CompressNone) {
					t.Errorf("%s: %d bytes take %d", name, len(data), size)
				}
				if !slices.IsSortedFunc(g.records, func(a, b record) int { return int(a.Index - b.Index) }) || dataKeys(g) != 1 {
					t.Errorf("%s: the stripe is out of order, or has %d keys", name, dataKeys(g))
				}
			}
		})
	}
}

func TestSigningAloneKeepsVersion1AndKafkasCompression(t *testing.T) {
	r := newRig(t)
	r.sign()
	data := bytes.Repeat([]byte("text\n"), 10_000)
	r.must(os.WriteFile(r.local("f"), data, 0o600))
	r.must(r.send(r.dir).wait())
	rec := r.expect(r.received()["f"], data).records[0]
	if version := rec.raw.Headers[0]; version.Key != "chunkline" || string(version.Value) != "1" || rec.codec != kgo.CodecZstd {
		t.Errorf("the record begins with %q, and has codec %d", version, rec.codec)
	}
}

func TestSealedRecordsFitTheTopicsLimit(t *testing.T) {
	for _, connections := range []int{1, 4} {
		t.Run(fmt.Sprint(connections, " connections"), func(t *testing.T) {
			r := newRig(t)
			r.recreateTopic("20000")
			r.seal(envelope.MaxRecipients)
			r.cfg.Connections = connections
			data := r.write("f", 200_000)
			r.must(r.send(r.dir).wait())
			g := r.expect(r.received()["f"], data)
			r.cfg.ChunkSize = g.ChunkSize + 1000
			r.mentions(r.send(r.dir).wait(), "chunk-size", "does not fit")
		})
	}
}

func TestAResumedRunHasANewDataKey(t *testing.T) {
	r := newRig(t)
	r.seal(1)
	data, sender, release := r.stall("f", r.sendAll)
	r.mentions(sender.stop(), "canceled")
	release()
	r.must(r.send(r.dir).wait())
	g := r.expect(r.received()["f"], data)
	if r.unreadable(g); dataKeys(g) != 2 || !r.logged("resuming") {
		t.Errorf("the generation has %d data keys", dataKeys(g))
	}
}

func TestOtherKeysBeginANewGeneration(t *testing.T) {
	r := newRig(t)
	data, sender, release := r.stall("f", r.sendAll)
	r.mentions(sender.stop(), "canceled")
	release()
	r.seal(1)
	r.mixed = true
	r.must(r.send(r.dir).wait())
	generations := r.received()["f"]
	r.unreadable(r.expect(generations, nil, data))
	r.mentions(errors.New(generations[0].cancelled), "other keys")
}

func TestASealedStreamAndItsCancellation(t *testing.T) {
	r := newRig(t)
	r.seal(1)
	r.cfg.ChunkSize = 1000
	data := r.write("f", 3000)
	_, err := source.SendStream(r.Context(), r.cfg, source.Stream{Name: "s", Body: bytes.NewReader(data)})
	r.must(err)
	broken := io.MultiReader(bytes.NewReader(data), iotest.ErrReader(errors.New("bad row: patient 7")))
	_, err = source.SendStream(r.Context(), r.cfg, source.Stream{Name: "s", Body: broken})
	r.mentions(err, "patient 7")
	generations := r.received()["s"]
	r.expect(generations, data, nil)
	if r.unreadable(generations[0]); generations[1].cancelled != "the stream failed" {
		t.Errorf("it was cancelled for %q", generations[1].cancelled)
	}
}

func TestASealedDelta(t *testing.T) {
	r := newDelta(t)
	r.seal(1)
	old := r.write("f", 5500)
	base := r.publish().Generation
	changed := bytes.Clone(old)
	changed[2500]++
	r.must(os.WriteFile(r.local("f"), changed, 0o640))
	r.publish()
	g := r.newest()
	if r.unreadable(g); r.resolves(g, base, old, changed) != "0-1 2 3-5" || dataKeys(g) != 1 {
		t.Errorf("the delta is %s, with %d keys", r.resolves(g, base, old, changed), dataKeys(g))
	}
}

func TestADeltaLeavesRoomForTheEnvelope(t *testing.T) {
	r := newAnswering(t)
	r.recreateTopic("20000")
	r.cfg.Delta = true
	data := r.write("f", 100_000)
	base := r.publish()
	r.seal(1)
	r.mixed = true
	changed := bytes.Clone(data)
	for i := 0; i < len(data); i += 2048 { // so that a recipe fills its record
		changed[i]++
	}
	r.drop("f", changed)
	if r.publish().Omitted == 0 {
		t.Error("the file went in full")
	}
	r.resolves(r.newest(), base.Generation, data, changed)
	r.unreadable(r.newest())
}

func (r *answering) reject(key, reason string, g chunk.Generation) {
	r.Helper()
	data := event.Generation{Path: g.Path, ID: g.ID, Created: g.Created, Updated: time.Now(), State: event.Rejected, Key: key, Reason: reason}
	body, err := json.Marshal(event.New(event.TypeRejected, "a", data))
	r.must(err)
	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: eventsTopic, Value: body}).FirstErr())
}

func TestWaitHeedsOnlyRejectionsOfItsOwnKey(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait = true
	r.write("f", 10)
	unsigned := r.send(r.dir)
	r.reject("", "no key", r.sent(1))
	r.tell(0, event.TypePublished, "a", r.sent(1))
	r.must(unsigned.wait())

	own := r.sign()
	sender := r.send(r.dir)
	r.reject(envelope.KeyID(nil), "a stranger's", r.sent(2))
	r.reject(own, "outside its prefixes", r.sent(2))
	r.mentions(sender.wait(), "not published")
	r.mentions(r.receipt(2).Err, "rejected in group a: outside its prefixes")
}

func TestWaitHeedsNoSkipThatNamesAnotherKey(t *testing.T) {
	r := newAnswering(t)
	r.cfg.Wait, r.cfg.WaitFor = true, []string{"a"}
	r.write("f", 10)
	r.sign()
	sender := r.send(r.dir)
	g := r.sent(1)
	data := event.Generation{Path: g.Path, ID: g.ID, Created: g.Created, Updated: time.Now(), State: event.Skipped, Key: envelope.KeyID(nil)}
	body, err := json.Marshal(event.New(event.TypeSkipped, "a", data))
	r.must(err)
	r.must(r.client.ProduceSync(r.Context(), &kgo.Record{Topic: eventsTopic, Value: body}).FirstErr())
	r.tell(0, event.TypePublished, "a", g)
	r.must(sender.wait())
}

func TestWatchReportsARejectionAndKeepsTheFile(t *testing.T) {
	r := newAnswering(t)
	r.seal(1)
	own, data, cfg := r.sign(), r.write("f", 10), source.WatchConfig{After: source.Delete, Resends: 2}
	watcher := r.watchWith(cfg)
	r.reject(envelope.KeyID(nil), "a stranger's", r.sent(1))
	r.reject(own, "outside its prefixes", r.sent(1))
	r.mentions(r.receipt(1).Err, "rejected in group a: outside its prefixes")
	r.must(watcher.stop())
	if !r.exists("f") {
		t.Fatal("a rejected file was deleted")
	}

	r.watchWith(cfg) // which requests the receipt with a sealed last chunk
	r.tell(0, event.TypePublished, "a", r.sent(2))
	r.awaitGone("f")
	if g := r.expect(r.received()["f"], data); len(g.records) != 2 {
		t.Errorf("the generation has %d records", len(g.records))
	}
}

func TestBadKeysAreRefusedAtTheStart(t *testing.T) {
	r := newRig(t)
	for setting, cfg := range map[string]source.Config{
		"sign-key":   {SignKey: ed25519.PrivateKey{}},
		"audience":   {Audience: "prod"},
		"encrypt-to": {EncryptTo: []*ecdh.PublicKey{nil}},
	} {
		cfg.Kafka, cfg.StateDir = r.cfg.Kafka, r.cfg.StateDir
		if bad, ok := errors.AsType[*source.ConfigError](source.Send(r.Context(), cfg, r.dir)); !ok || bad.Setting != setting {
			t.Errorf("got %v, want %s blamed", bad, setting)
		}
	}
}
