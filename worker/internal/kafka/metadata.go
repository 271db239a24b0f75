package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"chunkline/coordinator/api/wire"
	"chunkline/source/kafka"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
)

const requestTimeout = 5 * time.Second

// ErrRecreated means that a topic is not the one that was being read. A client
// never takes to the new one, so the consumer must be opened afresh.
var ErrRecreated = errors.New("a topic was deleted and made again")

// metadata is the state of the topics at one moment.
type metadata struct {
	brokers int
	// topics are those that are read, and those for events and dead letters.
	topics map[string]kafka.Topic
	// bounds has the partitions that answered. One without a leader must not hold up the others.
	bounds     []stager.Bounds
	offsetsErr error // why one that has a leader did not answer
}

// readMetadata fails with ErrRecreated if a topic's id is not the one that Open found.
func (c *Consumer) readMetadata(ctx context.Context) (metadata, error) {
	describing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, brokers, err := kafka.Describe(describing, c.client, append([]string{c.EventsTopic, c.DeadTopic}, c.Topics...)...)
	if err != nil {
		return metadata{}, err
	}
	s := metadata{brokers: brokers, topics: map[string]kafka.Topic{}}
	for _, t := range topics {
		s.topics[t.Name] = t
	}
	read := topics[2:]
	for _, t := range read {
		if t.Err != nil {
			return metadata{}, fmt.Errorf("topic %s: %w", t.Name, t.Err)
		}
		if known := c.initial.topics[t.Name].ID; known != [16]byte{} && known != t.ID {
			return metadata{}, fmt.Errorf("%w: %s", ErrRecreated, t.Name)
		}
	}
	c.latest.Store(&s.topics)

	ctx, cancel = context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var starts map[kafka.PartitionID]int64
	var startsErr error
	var listing sync.WaitGroup
	listing.Go(func() { starts, startsErr = kafka.ListOffsets(ctx, c.client, read, kafka.Earliest) })
	ends, endsErr := kafka.ListOffsets(ctx, c.client, read, kafka.Latest)
	listing.Wait()
	s.offsetsErr = cmp.Or(startsErr, endsErr)
	for p, end := range ends {
		if start, ok := starts[p]; ok {
			s.bounds = append(s.bounds, stager.Bounds{Partition: record.Partition(p), Start: min(start, end), End: end})
		}
	}
	return s, nil
}

// Ends implements tasks.Kafka.
func (c *Consumer) Ends(ctx context.Context) (ends []*wire.Offset, _ error) {
	s, err := c.readMetadata(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the ends of the partitions: %w", err)
	}
	for _, topic := range c.Topics {
		for number := range int32(len(s.topics[topic].Partitions)) {
			bounds, answered := s.boundsOf(record.Partition{Topic: topic, Number: number})
			if !answered {
				return nil, fmt.Errorf("list the end of %s partition %d: %w", topic, number, s.whyUnanswered(topic))
			}
			ends = append(ends, &wire.Offset{Topic: topic, Partition: number, Offset: bounds.End})
		}
	}
	return ends, nil
}

func (s metadata) whyUnanswered(topic string) error {
	return cmp.Or(s.topics[topic].Outage(), s.offsetsErr, errors.New("the partition is not listed"))
}

// boundsOf returns bounds that any offset lies within for a partition that did not
// answer. Once it does, reading shows any gap.
func (s metadata) boundsOf(p record.Partition) (_ stager.Bounds, answered bool) {
	for _, b := range s.bounds {
		if b.Partition == p {
			return b, true
		}
	}
	return stager.Bounds{Partition: p, End: math.MaxInt64}, false
}

// topicID is nil if the broker has no topic ids.
func (s metadata) topicID(topic string) []byte {
	if id := s.topics[topic].ID; id != [16]byte{} {
		return id[:]
	}
	return nil
}
