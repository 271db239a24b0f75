package kafka

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// errPollLimit makes the client leave the rest of a fetch to be fetched again.
var errPollLimit = errors.New("enough has been decompressed for one poll")

// decompressor bounds what is decompressed between two polls. Kafka's limits count
// compressed bytes, and zeros shrink a thousandfold. The records and headers that
// the client will make of those bytes count too.
type decompressor struct {
	kgo.Decompressor
	limit                    int64 // the same as that of a fetch
	decompressed, compressed atomic.Int64

	// For the polling goroutine: what one fetch should decompress to, and how much is asked for.
	target, fetchSize int64
	// What the polls since the last call of resize had that was not compressed.
	plain      census
	plainBytes int64
}

// newDecompressor wraps the decompressor of a client, which is the only source of one
// with a bound on a single batch.
//
// Fetches start small. The client parses uncompressed batches before anything can count
// their records, so a worker that such a fetch had run out of memory would otherwise meet
// the same fetch at every start.
func newDecompressor(from *kgo.Client, limit int64, fetches int) *decompressor {
	bounded := from.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return &decompressor{Decompressor: bounded, limit: limit, target: limit * 7 / 8 / int64(fetches), fetchSize: min(limit, firstFetch)}
}

func (d *decompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecNone {
		return src, nil
	}
	if d.decompressed.Load() >= d.limit {
		return nil, errPollLimit
	}
	out, err := d.Decompressor.Decompress(src, codec)
	content := countBatch(out)
	d.decompressed.Add(int64(len(out)) + content.memory())
	d.compressed.Add(int64(len(src)))
	if content.records > maxBatchRecords || content.headers > maxBatchHeaders {
		return nil, kgo.ErrMaxDecompress
	}
	return out, err
}

// polled counts the uncompressed records of a poll.
func (d *decompressor) polled(fetches kgo.Fetches) {
	fetches.EachRecord(func(r *kgo.Record) {
		if !compressed(r) {
			d.plain.add(len(r.Headers))
			d.plainBytes += encodedSize(r)
		}
	})
}

// resize begins a new count, and returns how much to fetch from now on: what
// would grow by a little under the limit, if it is like the records just
// polled. To reach the limit costs a pause, and the rest of the fetch.
func (d *decompressor) resize() int32 {
	const least = 1 << 10 // Kafka always gives one batch
	grown, fetched := d.decompressed.Swap(0)+d.plain.memory(), d.compressed.Swap(0)+d.plainBytes
	d.plain, d.plainBytes = census{}, 0
	d.fetchSize = min(2*d.fetchSize, d.limit)
	if grown > 0 {
		d.fetchSize = min(d.fetchSize, max(least, fetched*d.target/grown))
	}
	return int32(d.fetchSize)
}

func compressed(r *kgo.Record) bool { return r.Attrs.CompressionType() != uint8(kgo.CodecNone) }
