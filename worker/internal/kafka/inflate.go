package kafka

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// errEnough makes the client leave the rest of a fetch to be fetched again.
var errEnough = errors.New("enough has been inflated for one poll")

// inflater bounds what is decompressed between two polls. Kafka's limits count
// compressed bytes, and zeros shrink a thousandfold.
type inflater struct {
	kgo.Decompressor
	limit              int64 // the same as that of a fetch
	inflated, deflated atomic.Int64

	// For the polling goroutine: what one fetch should inflate to, and how much is asked for.
	aim, fetchSize int64
}

func newInflater(limit int64, fetches int) (*inflater, error) {
	// A client is the only source of a decompressor with a bound on one batch.
	// This one is never used, so it connects to nothing.
	client, err := kgo.NewClient(kgo.MaxDecompressBatchBytes(maxBatch))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	decompressor := client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return &inflater{Decompressor: decompressor, limit: limit, aim: limit * 7 / 8 / int64(fetches), fetchSize: limit}, nil
}

func (i *inflater) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecNone {
		return src, nil
	}
	if i.inflated.Load() >= i.limit {
		return nil, errEnough
	}
	out, err := i.Decompressor.Decompress(src, codec)
	i.inflated.Add(int64(len(out)))
	i.deflated.Add(int64(len(src)))
	return out, err
}

// polled begins a new count, and returns how much to fetch from now on: what
// would inflate to a little under the limit, if it is like the records just
// polled. To reach the limit costs a pause, and the rest of the fetch.
func (i *inflater) polled(fetches kgo.Fetches) int32 {
	const least = 1 << 10 // Kafka always gives one batch
	inflated, fetched := i.inflated.Swap(0), i.deflated.Swap(0)
	fetches.EachRecord(func(r *kgo.Record) {
		if !compressed(r) {
			fetched += int64(len(r.Value))
		}
	})
	i.fetchSize = min(2*i.fetchSize, i.limit)
	if inflated > 0 {
		i.fetchSize = min(i.fetchSize, max(least, fetched*i.aim/inflated))
	}
	return int32(i.fetchSize)
}

func compressed(r *kgo.Record) bool { return r.Attrs.CompressionType() != uint8(kgo.CodecNone) }
