package kafka

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// errPollLimit makes the client leave the rest of a fetch to be fetched again.
var errPollLimit = errors.New("enough has been decompressed for one poll")

// decompressor bounds what is decompressed between two polls. Kafka's limits count
// compressed bytes, and zeros shrink a thousandfold.
type decompressor struct {
	kgo.Decompressor
	limit                    int64 // the same as that of a fetch
	decompressed, compressed atomic.Int64

	// For the polling goroutine: what one fetch should decompress to, and how much is asked for.
	target, fetchSize int64
}

// newDecompressor wraps the decompressor of a client, which is the only source of one
// with a bound on a single batch.
func newDecompressor(from *kgo.Client, limit int64, fetches int) *decompressor {
	bounded := from.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return &decompressor{Decompressor: bounded, limit: limit, target: limit * 7 / 8 / int64(fetches), fetchSize: limit}
}

func (d *decompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecNone {
		return src, nil
	}
	if d.decompressed.Load() >= d.limit {
		return nil, errPollLimit
	}
	out, err := d.Decompressor.Decompress(src, codec)
	d.decompressed.Add(int64(len(out)))
	d.compressed.Add(int64(len(src)))
	return out, err
}

// polled begins a new count, and returns how much to fetch from now on: what
// would decompress to a little under the limit, if it is like the records just
// polled. To reach the limit costs a pause, and the rest of the fetch.
func (d *decompressor) polled(fetches kgo.Fetches) int32 {
	const least = 1 << 10 // Kafka always gives one batch
	decompressed, fetched := d.decompressed.Swap(0), d.compressed.Swap(0)
	fetches.EachRecord(func(r *kgo.Record) {
		if !compressed(r) {
			fetched += int64(len(r.Value))
		}
	})
	d.fetchSize = min(2*d.fetchSize, d.limit)
	if decompressed > 0 {
		d.fetchSize = min(d.fetchSize, max(least, fetched*d.target/decompressed))
	}
	return int32(d.fetchSize)
}

func compressed(r *kgo.Record) bool { return r.Attrs.CompressionType() != uint8(kgo.CodecNone) }
