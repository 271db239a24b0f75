package kafka

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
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
