package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/source/kafka"
	"chunkline/worker/internal/kafka/prefetch"
	"chunkline/worker/internal/record"
)

const (
	// maxFetch is about one stripe, so that a fetch tends to finish what it begins.
	maxFetch   = 16 << 20
	firstFetch = 1 << 20
	// maxBatch is the largest chunk with room for its headers.
	maxBatch = chunk.MaxChunkSize + 1<<20
)

// fetchOptions keeps what a client has fetched, and the batch being handed on,
// within about memory bytes.
func (c *Consumer) fetchOptions(memory int64, brokers int) ([]kgo.Opt, *decompressor) {
	fetches := min(max(brokers, 1), 8)
	size := min(maxFetch, memory/int64(fetches+2))
	decompressor := newDecompressor(c.client, size, fetches)
	return []kgo.Opt{
		kgo.MaxConcurrentFetches(fetches),
		kgo.FetchMaxBytes(int32(decompressor.fetchSize)),
		kgo.FetchMaxPartitionBytes(int32(decompressor.fetchSize)),
		kgo.FetchMaxWait(250 * time.Millisecond), // how long a resumed partition may go unnoticed
		kgo.WithDecompressor(decompressor),
		// The client takes errPollLimit for a failure, and would back off for seconds.
		kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // so that the offset reaches the partition's end
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	}, decompressor
}

// groupFetchOptions are fetchOptions for the group. On a long link most of the memory goes to a prefetcher.
func (c *Consumer) groupFetchOptions() ([]kgo.Opt, *decompressor, error) {
	roundTrip := c.roundTrip.Shortest()
	if c.Connections == 1 || c.Connections == 0 && roundTrip < kafka.LongLink {
		fetching, decompressor := c.fetchOptions(c.FetchMemory, c.initial.brokers)
		return fetching, decompressor, nil
	}
	c.Log.Debug("fetching ahead of the client", "round_trip", roundTrip)
	own := c.FetchMemory / 8
	prefetcher, err := prefetch.New(prefetch.Config{Options: c.Options, Memory: c.FetchMemory - own, Connections: c.Connections, RoundTrip: roundTrip, Log: c.Log})
	if err != nil {
		return nil, nil, err
	}
	c.prefetcher = prefetcher
	through, err := c.prefetcher.ClientOptions(c.client)
	fetching, decompressor := c.fetchOptions(own, c.initial.brokers)
	return append(fetching, through...), decompressor, err
}

// sharedBuffer returns the buffer of a fetch that is nearly all large chunks, as
// under a backlog, so that they need not be copied out of it. The client does
// not tell a buffer's size, but such a one cannot be far below the limit.
func sharedBuffer(fetch kgo.Fetch, limit int64) *record.Fetch {
	var size int64
	kgo.Fetches{fetch}.EachRecord(func(r *kgo.Record) {
		if worthSharing(r) {
			size += int64(len(r.Value))
		}
	})
	if size < limit*3/4 {
		return nil
	}
	return &record.Fetch{Size: max(size, limit)}
}

// worthSharing leaves out what was compressed, which lies in another buffer.
func worthSharing(r *kgo.Record) bool { return len(r.Value) >= 64<<10 && !compressed(r) }
