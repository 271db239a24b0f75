package kafka

import (
	"bytes"
	"compress/gzip"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// minCompressed is the size of a batch below which it is not worth compressing.
const minCompressed = 4 << 10

// eventCompressor shrinks large batches of events. A distant sender reads its receipts over one connection, which would
// otherwise take longer than sending small files does. It uses gzip, which every client reads without a further library.
type eventCompressor struct {
	gzip kgo.Compressor
	// accepted is set once Kafka has delivered a compressed batch. Some services refuse those.
	accepted atomic.Bool
}

func newEventCompressor() (*eventCompressor, error) {
	codec, err := kgo.DefaultCompressor(kgo.GzipCompression().WithLevel(gzip.BestSpeed))
	return &eventCompressor{gzip: codec}, err
}

// polled learns from the chunks whether Kafka takes compressed batches.
func (c *eventCompressor) polled(fetches kgo.Fetches) {
	for records := fetches.RecordIter(); !c.accepted.Load() && !records.Done(); {
		c.accepted.Store(compressed(records.Next()))
	}
}

// Compress implements kgo.Compressor.
func (c *eventCompressor) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if len(src) < minCompressed || !c.accepted.Load() {
		return src, kgo.CodecNone
	}
	return c.gzip.Compress(dst, src, flags...)
}
