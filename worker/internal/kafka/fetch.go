package kafka

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/worker/internal/engine"
)

const (
	// maxFetch is about one stripe, so that a fetch tends to finish what it begins.
	maxFetch = 16 << 20
	// maxBatch is the largest chunk with room for its headers.
	maxBatch = chunk.MaxChunkSize + 1<<20
)

// errEnough makes the client leave the rest of a fetch to be fetched again.
var errEnough = errors.New("enough has been inflated for one poll")

// inflater bounds what is decompressed between two polls. Kafka's limits count
// compressed bytes, and zeros shrink a thousandfold.
type inflater struct {
	kgo.Decompressor
	limit    int64
	inflated atomic.Int64
}

func newInflater(limit int64) (*inflater, error) {
	// A client is the only source of a decompressor with a bound on one batch.
	// This one is never used, so it connects to nothing.
	client, err := kgo.NewClient(kgo.MaxDecompressBatchBytes(maxBatch))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return &inflater{Decompressor: client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), limit: limit}, nil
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
	return out, err
}

// fetchOptions keeps what a client has fetched, and the batch being handed on,
// within about memory bytes.
func fetchOptions(memory int64, brokers int) ([]kgo.Opt, *inflater, error) {
	fetches := min(max(brokers, 1), 8)
	size := min(maxFetch, memory/int64(fetches+2))
	inflater, err := newInflater(size)
	return []kgo.Opt{
		kgo.MaxConcurrentFetches(fetches),
		kgo.FetchMaxBytes(int32(size)),
		kgo.FetchMaxPartitionBytes(int32(size)),
		kgo.FetchMaxWait(250 * time.Millisecond), // how long a resumed partition may go unnoticed
		kgo.WithDecompressor(inflater),
		// The client takes errEnough for a failure, and would back off for seconds.
		kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // so that the offset reaches the partition's end
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	}, inflater, err
}

func decode(r *kgo.Record) engine.Record {
	if r.Attrs.IsControl() {
		return engine.Record{Offset: r.Offset}
	}
	headers := make([]chunk.Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = chunk.Header(h)
	}
	return engine.Decode(r.Offset, headers, r.Value)
}

// records decodes what was fetched of a partition. A batch that is too large to
// inflate is skipped, and stands as one record that cannot be used.
func records(client *kgo.Client, p kgo.FetchTopicPartition) []engine.Record {
	decoded := make([]engine.Record, 0, len(p.Records))
	for _, r := range p.Records {
		decoded = append(decoded, decode(r))
	}
	if batch, ok := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err); ok {
		client.SetOffsets(map[string]map[int32]kgo.EpochOffset{p.Topic: {p.Partition: {Epoch: batch.Epoch, Offset: batch.NextOffset}}})
		decoded = append(decoded, engine.Record{Offset: batch.NextOffset - 1, Fault: &chunk.Error{
			Header: "value", Index: -1,
			Reason: fmt.Sprintf("the batch of offsets %d to %d inflates to more than %d bytes", batch.Offset, batch.NextOffset-1, maxBatch),
		}})
	}
	return decoded
}
