package envelope_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
)

const chunkSize = 1 << 20

// newChunk returns a full chunk, with room to be encrypted in place.
func newChunk(text bool) chunk.Record {
	value := make([]byte, chunkSize, chunkSize+envelope.ValueOverhead)
	if rand.Read(value); text {
		for i, b := range value {
			value[i] = 'a' + b%2
		}
	}
	g := chunk.Generation{Path: "a", ID: "g1", Created: time.Unix(1, 0)}
	return chunk.Record{File: chunk.File{Generation: g, ChunkSize: chunkSize, Size: chunk.UnknownSize}, Value: value, CRC: chunk.Checksum(value)}
}

func TestAChunkIsEncryptedAndDecryptedWhereItLies(t *testing.T) {
	for _, text := range []bool{false, true} {
		r := newChunk(text)
		want := bytes.Clone(r.Value)
		headers, value := must(encrypter.NewDataKey(r.Generation)).Encrypt(&r, true)
		if &value[0] != &r.Value[0] || text != (len(value) < chunkSize/2) {
			t.Errorf("text %t: the value has %d bytes, or has moved", text, len(value))
		}
		bound := envelope.PlaintextSize(headers, value)
		_, got, err := decrypter.Decrypt(headers, value)
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("text %t: it came back as %d bytes, %v", text, len(got), err)
		}
		if inPlace := &got[0] == &value[0]; inPlace == text || inPlace != (bound == 0) || !inPlace && int64(cap(got)) > bound {
			t.Errorf("text %t: in place %t, in a buffer of %d bytes, for which %d were announced", text, inPlace, cap(got), bound)
		}
	}
}

func TestInflatingStopsAtTheChunkSize(t *testing.T) {
	r := newChunk(false)
	r.Value = make([]byte, 32*chunkSize)
	w := encrypt(r, true)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := decrypter.Decrypt(w.headers, w.value)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || allocated > 4*chunkSize {
		t.Errorf("got %v after allocating %d bytes", err, allocated)
	}
}

func TestPlaintextSizeFollowsTheHeadersWithinALimit(t *testing.T) {
	for _, c := range []struct {
		chunkSize, size, index string
		want                   int64
	}{
		{"1000", "", "0", 1000}, {"1000", "2500", "2", 500}, {"1000", "2500", "9", 0}, {"1000", "2500", "9223372036854775807", 1000},
		{"67108864", "", "0", chunk.MaxChunkSize}, {"67108865", "", "0", 0}, {"-1", "", "0", 0}, {"0", "5", "0", 0},
	} {
		headers := headerSet{"chunkline": "2", "encrypt.keys": "", "encrypt.codec": "zstd", "file.chunk-size": c.chunkSize, "file.size": c.size, "chunk.index": c.index}
		if got := envelope.PlaintextSize(headers.list(), nil); got < c.want || got > c.want+64 {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestAMissingKeyNamesTheRecipientsAndSparesTheValue(t *testing.T) {
	old, current := newRecipient(), newRecipient()
	r := newChunk(false)
	headers, value := must(must(envelope.NewEncrypter(old.PublicKey(), current.PublicKey(), old.PublicKey())).NewDataKey(r.Generation)).Encrypt(&r, false)
	want := []string{envelope.KeyID(old.PublicKey().Bytes()), envelope.KeyID(current.PublicKey().Bytes())}
	for _, d := range []*envelope.Decrypter{envelope.NewDecrypter(), decrypter} {
		_, _, err := d.Decrypt(headers, value)
		if missing, ok := errors.AsType[*envelope.NoKeyError](err); !ok || !slices.Equal(missing.Recipients, want) {
			t.Errorf("got %v, want the recipients %q", err, want)
		}
	}
	for _, d := range []*envelope.Decrypter{envelope.NewDecrypter(old), envelope.NewDecrypter(decryptionKey, current)} {
		if _, _, err := d.Decrypt(headers, bytes.Clone(value)); err != nil {
			t.Error(err)
		}
	}
}

func TestOneDecrypterServesMoreGenerationsThanItCaches(t *testing.T) {
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for i := range 300 {
				r := chunk.Record{Value: []byte(strconv.Itoa(worker*1000 + i))}
				r.ID = string(r.Value)
				w := encrypt(r, false)
				if _, got, err := decrypter.Decrypt(w.headers, w.value); err != nil || string(got) != r.ID {
					t.Errorf("generation %s: got %q, %v", r.ID, got, err)
				}
			}
		})
	}
	group.Wait()
}
