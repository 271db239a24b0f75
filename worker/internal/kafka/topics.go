package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/partitions"
	"chunkline/worker/internal/engine"
)

const requestTimeout = 5 * time.Second

// The timestamps by which ListOffsets is asked for a log's two ends.
const (
	latest   = -1
	earliest = -2
)

// ErrRecreated means that a topic is not the one that was being read. A client
// never takes to the new one, so the consumer must be opened afresh.
var ErrRecreated = errors.New("a topic was deleted and made again")

// survey is the state of the topics at one moment.
type survey struct {
	brokers int
	// topics are those that are read, and those for events and dead letters.
	topics map[string]partitions.Topic
	// bounds has the partitions that answered. One without a leader must not hold up the others.
	bounds  []engine.Bounds
	silence error // why one that has a leader did not answer
}

// takeSurvey fails with ErrRecreated if a topic's id is not the one that Open found.
func (c *Consumer) takeSurvey(ctx context.Context) (survey, error) {
	describing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, brokers, err := partitions.Describe(describing, c.side, append([]string{c.EventsTopic, c.DeadTopic}, c.Topics...)...)
	if err != nil {
		return survey{}, err
	}
	s := survey{brokers: brokers, topics: map[string]partitions.Topic{}}
	for _, t := range topics {
		s.topics[t.Name] = t
	}
	read := topics[2:]
	for _, t := range read {
		if t.Err != nil {
			return survey{}, fmt.Errorf("topic %s: %w", t.Name, t.Err)
		}
		if known := c.initial.topics[t.Name].ID; known != [16]byte{} && known != t.ID {
			return survey{}, fmt.Errorf("%w: %s", ErrRecreated, t.Name)
		}
	}
	c.latest.Store(&s.topics)

	var starts map[engine.Partition]int64
	var startsErr error
	var listing sync.WaitGroup
	listing.Go(func() { starts, startsErr = listOffsets(ctx, c.side, read, earliest) })
	ends, endsErr := listOffsets(ctx, c.side, read, latest)
	listing.Wait()
	s.silence = cmp.Or(startsErr, endsErr)
	for p, end := range ends {
		if start, ok := starts[p]; ok {
			s.bounds = append(s.bounds, engine.Bounds{Partition: p, Start: min(start, end), End: end})
		}
	}
	return s, nil
}

// listOffsets leaves out the partitions without a leader, for which the client
// would go on trying until its time ran out. It names each leader epoch, so that no
// offset is taken for one of another epoch's log.
func listOffsets(ctx context.Context, client *kgo.Client, topics []partitions.Topic, timestamp int64) (_ map[engine.Partition]int64, failure error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrListOffsetsRequest()
	for _, t := range topics {
		asked := kmsg.ListOffsetsRequestTopic{Topic: t.Name}
		for number, state := range t.Partitions {
			if p := kmsg.NewListOffsetsRequestTopicPartition(); state.Leader >= 0 {
				p.Partition, p.Timestamp, p.CurrentLeaderEpoch = int32(number), timestamp, state.LeaderEpoch
				asked.Partitions = append(asked.Partitions, p)
			}
		}
		if len(asked.Partitions) > 0 {
			request.Topics = append(request.Topics, asked)
		}
	}
	offsets := map[engine.Partition]int64{}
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
					offsets[engine.Partition{Topic: t.Topic, Number: p.Partition}] = p.Offset
				}
			}
		}
	}
	return offsets, failure
}

// boundsOf returns bounds that any offset lies within for a partition that did not
// answer. Once it does, reading shows any gap.
func (s survey) boundsOf(p engine.Partition) (_ engine.Bounds, answered bool) {
	for _, b := range s.bounds {
		if b.Partition == p {
			return b, true
		}
	}
	return engine.Bounds{Partition: p, End: math.MaxInt64}, false
}

// topicID is nil if the broker has no topic ids.
func (s survey) topicID(topic string) []byte {
	if id := s.topics[topic].ID; id != [16]byte{} {
		return id[:]
	}
	return nil
}
