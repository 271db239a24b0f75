package sites

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/kafka"
)

const (
	fetchBytes = 4 << 20
	// maxBatch is the most that a batch may decompress to. A pipeline writes one entry in each.
	maxBatch = 2 << 20
	// maxDecompressed bounds what one fetch is decompressed to. The rest is fetched again.
	maxDecompressed = 32 << 20
)

// cursor is a position in the roster's one partition. It sends fetches itself, because a consumer does not say when it
// has reached the end of a log whose last records were compacted away, and needs more round trips to begin.
type cursor struct {
	client *kgo.Client
	topic  kafka.Topic
	offset int64
	atEnd  bool
}

func openCursor(ctx context.Context, client *kgo.Client, name string) (*cursor, error) {
	topic, err := kafka.DescribeOne(ctx, client, name)
	switch {
	case err != nil:
		return nil, err
	case topic.Partitions[0].Leader < 0:
		return nil, topic.Outage()
	}
	topic.Partitions = topic.Partitions[:1]
	return &cursor{client: client, topic: topic}, nil
}

// next returns the next records. At the log's end it waits a while for some.
func (c *cursor) next(ctx context.Context) ([]*kgo.Record, error) {
	answer, throttled, err := c.request(ctx)
	if errors.Is(err, kerr.OffsetOutOfRange) && c.offset == 0 {
		starts, err := kafka.ListOffsets(ctx, c.client, []kafka.Topic{c.topic}, kafka.Earliest)
		c.offset = starts[kafka.PartitionID{Topic: c.topic.Name}]
		return nil, err
	} else if err != nil || answer == nil {
		return nil, err
	}
	decompressor := &budget{c.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), maxDecompressed}
	got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: c.offset, Topic: c.topic.Name}, answer, decompressor, nil)
	if oversized, ok := errors.AsType[*kgo.ErrDecompressTooLarge](got.Err); ok {
		next = oversized.NextOffset
	} else if got.Err != nil && next == c.offset {
		return nil, got.Err
	}
	c.offset, c.atEnd = next, next >= got.HighWatermark || len(answer.RecordBatches) == 0 && !throttled && !c.atEnd
	return got.Records, nil
}

// request returns no answer if the broker's quota has held it back.
func (c *cursor) request(ctx context.Context) (_ *kmsg.FetchResponseTopicPartition, throttled bool, _ error) {
	leader := c.topic.Partitions[0]
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.CurrentLeaderEpoch, partition.PartitionMaxBytes = c.offset, leader.LeaderEpoch, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes = 1, fetchBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic.Name, TopicID: c.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	if c.atEnd {
		request.MaxWaitMillis = int32(fetchWait.Milliseconds())
	}
	response, err := request.RequestWith(ctx, c.client.Broker(int(leader.Leader)))
	if err != nil {
		return nil, false, err
	}
	throttled = response.ThrottleMillis > 0
	switch err := kerr.ErrorForCode(response.ErrorCode); {
	case err != nil:
		return nil, throttled, err
	case len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1:
		answer := &response.Topics[0].Partitions[0]
		return answer, throttled, kerr.ErrorForCode(answer.ErrorCode)
	case throttled:
		return nil, true, nil
	}
	return nil, false, fmt.Errorf("broker %d left the topic out of its answer", leader.Leader)
}

var errBudget = errors.New("enough has been decompressed for one fetch")

// budget is a decompressor that stops once it has yielded so many bytes.
type budget struct {
	kgo.Decompressor
	left int
}

func (b *budget) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if b.left <= 0 {
		return nil, errBudget
	}
	out, err := b.Decompressor.Decompress(src, codec)
	b.left -= len(out)
	return out, err
}
