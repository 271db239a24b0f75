package kafka

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
)

// fetched is what was fetched of one partition and has not been decoded yet. Records that
// were compressed before they were encrypted may inflate a thousandfold, and Kafka's limits
// do not see that, so a fetch is decoded in as many steps as the memory requires.
type fetched struct {
	stager.Bounds
	records []*kgo.Record
	buffer  *record.Fetch
	// tooLarge stands for a batch after the records that was skipped.
	tooLarge *record.Record
	serial   uint64 // of the partition's assignment
}

// newFetched has the client skip a batch that is too large to decompress.
func (c *Consumer) newFetched(client *kgo.Client, p kgo.FetchTopicPartition, buffer *record.Fetch) *fetched {
	f := &fetched{records: p.Records, buffer: buffer, Bounds: stager.Bounds{
		Partition: record.Partition{Topic: p.Topic, Number: p.Partition}, Start: p.LogStartOffset, End: p.HighWatermark,
	}}
	if batch, ok := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err); ok {
		client.SetOffsets(map[string]map[int32]kgo.EpochOffset{p.Topic: {p.Partition: {Epoch: batch.Epoch, Offset: batch.NextOffset}}})
		f.tooLarge = new(c.Opener.TooLarge(batch.NextOffset-1, batch.Epoch, fmt.Sprintf(
			"the batch of offsets %d to %d inflates to more than %d bytes, %d records or %d headers",
			batch.Offset, batch.NextOffset-1, maxBatch, maxBatchRecords, maxBatchHeaders)))
	}
	return f
}

func (f *fetched) done() bool { return len(f.records) == 0 && f.tooLarge == nil }

// decode takes records until they have grown by the allowance, and returns what is left of that.
func (f *fetched) decode(opener *record.Opener, allowance int64) (_ []record.Record, left int64) {
	var headers [][]chunk.Header
	costly := opener.Trust != nil
	for _, r := range f.records {
		if allowance <= 0 {
			break
		}
		converted := make([]chunk.Header, min(len(r.Headers), maxRecordHeaders))
		for i := range converted {
			converted[i] = chunk.Header(r.Headers[i])
		}
		allowance -= recordMemory + headerMemory*int64(len(converted))
		if headers = append(headers, converted); envelope.Encrypted(converted) {
			costly, allowance = true, allowance-envelope.PlaintextSize(converted, r.Value)
		}
	}
	decoded, threads := make([]record.Record, len(headers)), 1
	if costly {
		threads = min(runtime.GOMAXPROCS(0), len(headers))
	}
	open := func(first int) {
		for i := first; i < len(decoded); i += threads {
			decoded[i] = f.open(opener, f.records[i], headers[i])
		}
	}
	var others sync.WaitGroup
	for first := 1; first < threads; first++ {
		others.Go(func() { open(first) })
	}
	open(0)
	others.Wait()
	if f.records = f.records[len(decoded):]; len(f.records) == 0 && f.tooLarge != nil {
		decoded, f.tooLarge = append(decoded, *f.tooLarge), nil
	}
	return decoded, allowance
}

func (f *fetched) open(opener *record.Opener, r *kgo.Record, headers []chunk.Header) record.Record {
	if r.Attrs.IsControl() {
		return record.Record{Offset: r.Offset, LeaderEpoch: r.LeaderEpoch}
	}
	if len(r.Headers) > maxRecordHeaders {
		return opener.TooLarge(r.Offset, r.LeaderEpoch, fmt.Sprintf("the record has %d headers, and the limit is %d", len(r.Headers), maxRecordHeaders))
	}
	in := f.buffer
	if !worthSharing(r) {
		in = nil
	}
	return opener.Open(r.Offset, r.LeaderEpoch, headers, r.Value, in)
}
