package kafka

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFetchesShrinkUntilTheyInflateWithinTheLimit(t *testing.T) {
	const limit = 16 << 20
	client, err := kgo.NewClient() // it is never used, so it connects to nothing
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	i := newDecompressor(client, limit, 1)
	compressor, err := kgo.DefaultCompressor(kgo.SnappyCompression())
	if err != nil {
		t.Fatal(err)
	}
	batch, codec := compressor.Compress(new(bytes.Buffer), bytes.Repeat([]byte("a line of a log\n"), 1<<16))
	fetch := func(size int32) (decompressed int, err error) {
		for range int(size) / len(batch) {
			out, err := i.Decompress(batch, codec)
			if decompressed += len(out); err != nil {
				return decompressed, err
			}
		}
		return decompressed, nil
	}

	if decompressed, err := fetch(limit); !errors.Is(err, errPollLimit) || decompressed != limit {
		t.Fatalf("a full fetch decompressed to %d bytes: %v", decompressed, err)
	}
	for range 3 {
		if decompressed, err := fetch(i.resize()); err != nil || decompressed < limit*3/4 {
			t.Fatalf("a later fetch decompressed to %d bytes: %v", decompressed, err)
		}
	}
	var size int32
	for range 16 {
		size = i.resize()
	}
	if size != limit {
		t.Errorf("without compressed records, fetches stay at %d bytes", size)
	}
}

func TestFetchesOfEmptyHeadersStaySmall(t *testing.T) {
	const limit = 16 << 20
	client, err := kgo.NewClient() // it is never used, so it connects to nothing
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	d := newDecompressor(client, limit, 1)
	r := &kgo.Record{Headers: make([]kgo.RecordHeader, 1000)}
	for range 8 {
		records := slices.Repeat([]*kgo.Record{r}, int(d.fetchSize/encodedSize(r)))
		if parsed := len(records) * len(r.Headers) * headerMemory; parsed > 2*limit {
			t.Fatalf("a fetch of %d bytes takes %d once it is parsed", d.fetchSize, parsed)
		}
		d.polled(kgo.Fetches{{Topics: []kgo.FetchTopic{{Partitions: []kgo.FetchPartition{{Records: records}}}}}})
		d.resize()
	}
}
