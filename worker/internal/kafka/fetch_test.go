package kafka

import (
	"crypto/ecdh"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/worker/internal/record"
)

// fetchOf has one chunk of each size.
func fetchOf(sizes ...int) kgo.Fetch {
	var p kgo.FetchPartition
	for i, size := range sizes {
		value := make([]byte, size)
		r := chunk.Record{Index: int64(i), Value: value, CRC: chunk.Checksum(value), File: chunk.File{
			Generation: chunk.Generation{Path: "a", Created: time.Now(), ID: "x"}, ChunkSize: int64(size), Size: chunk.UnknownSize,
		}}
		record := &kgo.Record{Offset: int64(i), Value: value}
		for _, h := range r.Headers() {
			record.Headers = append(record.Headers, kgo.RecordHeader(h))
		}
		p.Records = append(p.Records, record)
	}
	return kgo.Fetch{Topics: []kgo.FetchTopic{{Partitions: []kgo.FetchPartition{p}}}}
}

func TestOnlyLargeChunksOfAFullFetchGoUncopied(t *testing.T) {
	const limit, large, small = 1 << 20, 256 << 10, 1 << 10
	for name, c := range map[string]struct {
		sizes []int
		lent  int // the first so many
	}{
		"full":         {[]int{large, large, large, small}, 3},
		"half empty":   {[]int{large, large, small}, 0},
		"small chunks": {slices.Repeat([]int{small}, limit/small), 0},
	} {
		fetch := fetchOf(c.sizes...)
		p := kgo.FetchTopicPartition{FetchPartition: fetch.Topics[0].Partitions[0]}
		records, _ := (&fetched{records: p.Records, buffer: sharedBuffer(fetch, limit)}).decode(&record.Opener{}, limit)
		for i, r := range records {
			if r.Chunk == nil {
				t.Fatalf("%s: %v", name, r.Fault)
			}
			shares := &r.Chunk.Value[0] == &p.Records[i].Value[0]
			if want := i < c.lent; shares != want || (r.Fetch != nil) != want {
				t.Errorf("%s: chunk %d shares memory: %t, is counted so: %t; want %t", name, i, shares, r.Fetch != nil, want)
			}
		}
	}
}

func TestEncryptedRecordsInflateNoFurtherThanAllowed(t *testing.T) {
	const size, count = 1 << 20, 10
	key, err := ecdh.X25519().GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	encrypter, err := envelope.NewEncrypter(key.PublicKey())
	if err != nil {
		t.Fatal(err)
	}
	file := chunk.File{Generation: chunk.Generation{Path: "a", Created: time.Now(), ID: "x"}, ChunkSize: size, Size: chunk.UnknownSize}
	dataKey, err := encrypter.NewDataKey(file.Generation)
	if err != nil {
		t.Fatal(err)
	}
	f := &fetched{}
	for i := range int64(count) {
		zeros := make([]byte, size)
		headers, value := dataKey.Encrypt(&chunk.Record{File: file, Index: i, Value: zeros, CRC: chunk.Checksum(zeros)}, true)
		r := &kgo.Record{Offset: i, Value: value}
		for _, h := range headers {
			r.Headers = append(r.Headers, kgo.RecordHeader(h))
		}
		f.records = append(f.records, r)
	}
	var next int64
	for opener := (&record.Opener{Keys: envelope.NewDecrypter(key)}); !f.done(); {
		records, _ := f.decode(opener, 3*size)
		if len(records) > 3 {
			t.Fatalf("%d records were inflated at once", len(records))
		}
		for _, r := range records {
			if r.Chunk == nil || r.Chunk.Index != next || len(r.Chunk.Value) != size {
				t.Fatalf("record %d has the fault %v, or is out of order", next, r.Fault)
			}
			next++
		}
	}
	if next != count {
		t.Errorf("%d of %d records were decoded", next, count)
	}
}
