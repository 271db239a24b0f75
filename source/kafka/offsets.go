package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps by which ListOffsets is asked for a log's two ends.
const (
	Latest   = -1
	Earliest = -2
)

// PartitionID names a partition.
type PartitionID struct {
	Topic  string
	Number int32
}

// ListOffsets returns each partition's offset for a timestamp. It skips partitions without a leader, which the
// client would retry until it timed out. It sends the current leader epochs, so that a broker with another epoch's
// log refuses. Along with an error it still returns the offsets that it got.
func ListOffsets(ctx context.Context, client *kgo.Client, topics []Topic, timestamp int64) (_ map[PartitionID]int64, failure error) {
	request := kmsg.NewPtrListOffsetsRequest()
	for _, t := range topics {
		asked := kmsg.ListOffsetsRequestTopic{Topic: t.Name}
		for number, state := range t.Partitions {
			if p := kmsg.NewListOffsetsRequestTopicPartition(); !offline(state) {
				p.Partition, p.Timestamp, p.CurrentLeaderEpoch = int32(number), timestamp, state.LeaderEpoch
				asked.Partitions = append(asked.Partitions, p)
			}
		}
		if len(asked.Partitions) > 0 {
			request.Topics = append(request.Topics, asked)
		}
	}
	offsets := map[PartitionID]int64{}
	if len(request.Topics) == 0 {
		return offsets, nil
	}
	for _, shard := range client.RequestSharded(ctx, request) {
		response, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if !ok || shard.Err != nil {
			failure = fmt.Errorf("list offsets: %w", shard.Err)
			continue
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					failure = fmt.Errorf("list the offsets of %s partition %d: %w", t.Topic, p.Partition, err)
				} else {
					offsets[PartitionID{t.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return offsets, failure
}

// EndOfEpoch returns the offset at which records of a later leader epoch than the
// given one begin, or the log's end. Records of that epoch which lay at or beyond it
// have been truncated. It is 0 if the leader's log has no such history at all. known
// is the latest epoch, up to the given one, of which that log has records.
func EndOfEpoch(ctx context.Context, client *kgo.Client, topic string, partition, epoch int32) (end int64, known int32, err error) {
	var request kadm.OffsetForLeaderEpochRequest
	request.Add(topic, partition, epoch)
	answers, err := kadm.NewClient(client).OffsetForLeaderEpoch(ctx, request)
	answer, answered := answers[topic][partition]
	if err = cmp.Or(err, answer.Err); err == nil && !answered {
		err = errors.New("the broker left it out of its answer")
	}
	if err != nil {
		return 0, 0, fmt.Errorf("find the end of leader epoch %d of %s partition %d: %w", epoch, topic, partition, err)
	}
	return max(0, answer.EndOffset), answer.LeaderEpoch, nil
}
