package envelope_test

import (
	"bytes"
	"crypto/sha256"
	"io/fs"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

var (
	signer    = must(envelope.NewSigner(signingKey, "prod"))
	encrypter = must(envelope.NewEncrypter(newRecipient().PublicKey(), decryptionKey.PublicKey()))
	decrypter = envelope.NewDecrypter(decryptionKey)
)

// wire is a record as Kafka holds it.
type wire struct {
	headers []chunk.Header
	value   []byte
}

func (w wire) clone() wire {
	c := wire{value: bytes.Clone(w.value)}
	for _, h := range w.headers {
		c.headers = append(c.headers, chunk.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return c
}

// size is what the record's headers and value take in Kafka, at most.
func (w wire) size() int64 {
	size := len(w.value)
	for _, h := range w.headers {
		size += 4 + len(h.Key) + len(h.Value)
	}
	return int64(size)
}

func encrypt(r chunk.Record, compress bool) wire {
	r.Value = bytes.Clone(r.Value)
	headers, value := must(encrypter.NewDataKey(r.Generation)).Encrypt(&r, compress)
	return wire{headers, value}
}

// drawRecord draws a valid chunk, marker, reference, recipe or resend.
func drawRecord(t *rapid.T) chunk.Record {
	r := chunk.Record{Index: rapid.Int64Range(0, 3).Draw(t, "index"), Last: rapid.Bool().Draw(t, "last")}
	r.Generation = chunk.Generation{Path: rapid.StringMatching(`[a-zé]{1,5}(/[a-z]{1,5})?`).Draw(t, "path"), ID: "g1", Created: time.Unix(5, 6).UTC()}
	r.Source, r.ReplyTo, r.Stripe, r.ModTime, r.Mode = "site", "t.events.site", 9, time.Unix(3, 4).UTC(), new(fs.FileMode(0o640))
	if meta := rapid.MapOfN(rapid.StringMatching(`[a-c]{1,2}`), rapid.StringN(0, 3, -1), 0, 3).Draw(t, "metadata"); len(meta) > 0 {
		r.Meta = meta
	}
	r.Value = bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "bytes"), rapid.IntRange(1, 40).Draw(t, "repeats"))
	r.ChunkSize = int64(len(r.Value))
	r.Size = (r.Index + 2) * r.ChunkSize
	sum := sha256.Sum256(r.Value)
	if r.Last {
		r.Size, r.FileCRC = r.Size-r.ChunkSize, rapid.Uint64().Draw(t, "file's CRC")
		r.SHA256 = rapid.SampledFrom([][]byte{nil, sum[:]}).Draw(t, "file's hash")
		r.After = rapid.SampledFrom([]*chunk.Position{nil, {Topic: "t", Offsets: []int64{1, 2}}}).Draw(t, "after")
	}
	switch {
	case rapid.Bool().Draw(t, "reference"):
		r.Base, r.Value = &chunk.Generation{Path: r.Path, ID: "g0", Created: time.Unix(1, 2).UTC()}, sum[:]
	case rapid.Bool().Draw(t, "recipe"):
		r.Base, r.Count = &chunk.Generation{Path: "other", ID: "g0", Created: time.Unix(1, 2).UTC()}, 1
		r.Value = chunk.AppendFormula(nil, r.Value, sum, []chunk.Copy{{From: 9, Size: 1}})
	case rapid.Bool().Draw(t, "addressed"):
		r.To, r.Resend = []string{"s1", "s2"}, 7
	}
	if r.After != nil {
		r.Folder = rapid.SampledFrom([]*chunk.Folder{nil, {Since: []int64{0, chunk.NoRecord}, Complete: []string{"s1"}}}).Draw(t, "folder")
	}
	r.CRC = chunk.Checksum(r.Value)
	return r
}

// drawSigned draws a signed record of any kind, cancellations and encrypted ones included.
func drawSigned(t *rapid.T) wire {
	r := drawRecord(t)
	w := wire{r.Headers(), r.Value}
	switch rapid.SampledFrom([]string{"plain", "encrypted", "cancellation"}).Draw(t, "kind") {
	case "encrypted":
		w = encrypt(r, true)
	case "cancellation":
		r.Cancel = "stopped"
		w = wire{headers: r.Headers()}
	}
	return wire{signer.Sign(w.headers, w.value), w.value}
}

// mirror reorders the headers and adds foreign ones, which must change nothing.
func mirror(t *rapid.T, w wire) wire {
	w = w.clone()
	for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "file", "traceparent", "chunkline.hops", "File.path", "mirror.source"}), 0, 4).Draw(t, "foreign") {
		w.headers = append(w.headers, chunk.Header{Key: name, Value: []byte("x")})
	}
	w.headers = rapid.Permutation(w.headers).Draw(t, "order")
	return w
}

func alterBytes(t *rapid.T, b []byte) []byte {
	if len(b) == 0 {
		return []byte{rapid.Byte().Draw(t, "byte")}
	}
	i, j := rapid.IntRange(0, len(b)-1).Draw(t, "at"), rapid.IntRange(0, len(b)-1).Draw(t, "and at")
	switch how := rapid.SampledFrom([]string{"flip", "drop", "repeat", "swap", "cut"}).Draw(t, "how"); {
	case how == "drop":
		return slices.Delete(b, i, i+1)
	case how == "repeat":
		return slices.Insert(b, i, b[i])
	case how == "cut":
		return b[:i]
	case how == "swap" && b[i] != b[j]:
		b[i], b[j] = b[j], b[i]
	default:
		b[i] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
	}
	return b
}

// alter makes one change to the value, or to the headers, which must all be of the format.
func alter(t *rapid.T, w wire) wire {
	w = w.clone()
	i, j := rapid.IntRange(0, len(w.headers)-1).Draw(t, "header"), rapid.IntRange(0, len(w.headers)-1).Draw(t, "other header")
	h, other := &w.headers[i], &w.headers[j]
	switch change := rapid.SampledFrom([]string{"value", "header", "name", "drop", "repeat", "add", "swap", "shift"}).Draw(t, "change"); {
	case change == "value":
		w.value = alterBytes(t, w.value)
	case change == "name":
		h.Key = string(alterBytes(t, []byte(h.Key)))
	case change == "drop":
		w.headers = slices.Delete(w.headers, i, i+1)
	case change == "repeat":
		w.headers = append(w.headers, *h)
	case change == "add":
		name := rapid.SampledFrom([]string{"file.cancel", "file.after", "file.meta.z", "file.sha256", "base.id", "chunk.new", "encrypt.codec"}).Draw(t, "name")
		w.headers = append(w.headers, chunk.Header{Key: name})
	case change == "swap" && !bytes.Equal(h.Value, other.Value):
		h.Value, other.Value = other.Value, h.Value
	case change == "shift" && len(h.Value) > 0:
		h.Key, h.Value = h.Key+string(h.Value[:1]), h.Value[1:]
	default:
		h.Value = alterBytes(t, h.Value)
	}
	return w
}

func TestASignatureSurvivesAMirror(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := mirror(t, drawSigned(t))
		if got, err := envelope.Verify(w.headers, w.value); err != nil || !got.Key.Equal(signingKey.Public()) || got.Audience != "prod" {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestNoAlteredRecordVerifies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		signed := drawSigned(t)
		for range 10 {
			w := mirror(t, alter(t, signed))
			if _, err := envelope.Verify(w.headers, w.value); err == nil {
				t.Fatalf("%q verifies", w.headers)
			}
		}
	})
}

func TestAnEncryptedRecordComesBackThroughAMirror(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawRecord(t)
		w := encrypt(want, rapid.Bool().Draw(t, "compress"))
		w.headers = signer.Sign(w.headers, w.value)
		if most := (wire{want.Headers(), want.Value}).size() + encrypter.Overhead() + signer.Overhead(); w.size() > most {
			t.Fatalf("the record takes %d bytes, but the overheads allow %d", w.size(), most)
		}
		version := max("2", setOf(want.Headers())["chunkline"])
		if text := setOf(w.headers); text["chunkline"] != version || text["chunk.crc64"]+text["file.crc64"]+text["file.sha256"] != "" {
			t.Fatalf("its headers are %v", text)
		}
		w = mirror(t, w)
		before := w.clone()
		headers, value, err := decrypter.Decrypt(w.headers, w.value)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := withReferences.Decode(headers, value); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
		if !reflect.DeepEqual(w.headers, before.headers) {
			t.Fatalf("Decrypt changed the headers to %q", w.headers)
		}
	})
}

// A change may make a record look plain, so it is the decoder that has the last word.
func TestNoAlteredRecordDecrypts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encrypted := encrypt(drawRecord(t), rapid.Bool().Draw(t, "compress"))
		if w := encrypted.clone(); rapid.Bool().Draw(t, "the key is cached") {
			if _, _, err := decrypter.Decrypt(w.headers, w.value); err != nil {
				t.Fatal(err)
			}
		}
		for range 10 {
			w := mirror(t, alter(t, encrypted))
			headers, value, err := decrypter.Decrypt(w.headers, w.value)
			if err == nil && !envelope.Encrypted(w.headers) {
				_, err = withReferences.Decode(headers, value)
			}
			if err == nil {
				t.Fatalf("%q decrypts", w.headers)
			}
		}
	})
}
