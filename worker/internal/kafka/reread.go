package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api/wire"
	"chunkline/worker/internal/record"
)

// rereadTimeout is how long a reread waits for records that Kafka said it has.
const rereadTimeout = 15 * time.Second

// Reread implements tasks.Kafka. It ends without an error only if it has seen
// all that Kafka has of origin, since what it did not find counts as gone.
func (c *Consumer) Reread(ctx context.Context, origin *wire.Origin, each func(record.Record) bool) error {
	if !slices.Contains(c.Topics, origin.Topic) {
		return nil
	}
	s, err := c.readMetadata(ctx)
	bounds, answered := s.boundsOf(record.Partition{Topic: origin.Topic, Number: origin.Partition})
	if err == nil && !answered && int(origin.Partition) < len(s.topics[origin.Topic].Partitions) {
		err = s.whyUnanswered(origin.Topic)
	}
	if err != nil {
		return fmt.Errorf("read from Kafka again: %w", err)
	}
	next, end := max(origin.First, bounds.Start), min(origin.Last+1, bounds.End)
	if !answered || next >= end {
		return nil
	}

	if c.Opener.Trust != nil {
		c.Opener.Trust.Reload() // an operator may have asked for this right after an edit
	}
	fetching, decompressor := c.fetchOptions(c.RereadMemory, 1)
	client, err := kgo.NewClient(slices.Concat(c.Options, fetching, []kgo.Opt{
		kgo.ConsumePartitions(startOffsets{origin.Topic: {origin.Partition: kgo.NewOffset().At(next)}}),
		kgo.DisableFetchSessions(),
		// The records are there, so Kafka waits only if it must bring them from tiered storage.
		kgo.FetchMaxWait(rereadTimeout * 2 / 3),
	})...)
	if err != nil {
		return err
	}
	defer client.Close()
	for next < end {
		polling, cancel := context.WithTimeout(ctx, rereadTimeout)
		fetches := client.PollFetches(polling)
		cancel()
		decompressor.polled(fetches)
		size := decompressor.resize()
		client.UpdateFetchMaxBytes(size, size)
		var backlog []*fetched
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { backlog = append(backlog, c.newFetched(client, p, nil)) })
		before := next
		for _, f := range backlog {
			for !f.done() && next < end {
				records, _ := f.decode(c.Opener, decompressor.limit)
				for _, r := range records {
					if next = r.Offset + 1; r.Offset < end && !each(r) {
						return nil
					}
				}
			}
		}
		if err := fetches.Err(); next == before && err != nil && !errors.Is(err, errPollLimit) {
			return fmt.Errorf("read %s partition %d again from offset %d: %w", origin.Topic, origin.Partition, next, err)
		}
	}
	return nil
}
