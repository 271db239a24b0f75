package kafka

import (
	"bytes"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFetchesShrinkUntilTheyInflateWithinTheLimit(t *testing.T) {
	const limit = 16 << 20
	i, err := newInflater(limit, 1)
	if err != nil {
		t.Fatal(err)
	}
	compressor, err := kgo.DefaultCompressor(kgo.SnappyCompression())
	if err != nil {
		t.Fatal(err)
	}
	batch, codec := compressor.Compress(new(bytes.Buffer), bytes.Repeat([]byte("a line of a log\n"), 1<<16))
	fetch := func(size int32) (inflated int, err error) {
		for range int(size) / len(batch) {
			out, err := i.Decompress(batch, codec)
			if inflated += len(out); err != nil {
				return inflated, err
			}
		}
		return inflated, nil
	}

	if inflated, err := fetch(limit); !errors.Is(err, errEnough) || inflated != limit {
		t.Fatalf("a full fetch inflated to %d bytes: %v", inflated, err)
	}
	for range 3 {
		if inflated, err := fetch(i.polled(nil)); err != nil || inflated < limit*3/4 {
			t.Fatalf("a later fetch inflated to %d bytes: %v", inflated, err)
		}
	}
	var size int32
	for range 16 {
		size = i.polled(nil)
	}
	if size != limit {
		t.Errorf("without compressed records, fetches stay at %d bytes", size)
	}
}
