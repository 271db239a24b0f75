package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"chunkline/source/kafka"
	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"
)

const observeInterval = 2 * time.Second

// logEnd is where a partition ended while it had some leader epoch.
type logEnd struct {
	offset int64
	epoch  int32
}

// Observe tells the stager of the partitions' state until ctx ends, a topic has
// been recreated, or another cluster turns out to have the group. yielded is the
// error with which the worker last left the group to another cluster, or nil.
func (c *Consumer) Observe(ctx context.Context, yielded error) error {
	c.foreign = yielded
	ticker := time.NewTicker(observeInterval)
	defer ticker.Stop()
	ends := map[record.Partition]logEnd{}
	for {
		s, err := c.readMetadata(ctx)
		if errors.Is(err, ErrRecreated) {
			return err
		}
		if err == nil {
			if err = c.checkGroup(ctx); c.joined && err != nil {
				return err
			}
			c.findTruncations(ctx, s, ends)
		}
		if ctx.Err() == nil {
			c.loop.Post(func() { c.stager.Observe(s.bounds, cmp.Or(err, s.outage(), s.offsetsErr)) })
		}
		select {
		case <-ctx.Done():
			return nil
		case err := <-c.yielded:
			return err
		case <-ticker.C:
		}
	}
}

func (s metadata) outage() (err error) {
	for _, name := range slices.Sorted(maps.Keys(s.topics)) {
		if outage := s.topics[name].Outage(); err == nil {
			err = outage
		} else if outage != nil {
			err = errors.New(err.Error() + "; " + outage.Error())
		}
	}
	return err
}

// findTruncations checks each partition that has a new leader epoch against its
// last known end. The client notices only the loss of records that it has read.
func (c *Consumer) findTruncations(ctx context.Context, s metadata, ends map[record.Partition]logEnd) {
	for _, b := range s.bounds {
		epoch := s.topics[b.Topic].Partitions[b.Number].LeaderEpoch
		before, known := ends[b.Partition]
		if known && before.epoch >= 0 && before.epoch < epoch && c.owns(b.Partition) {
			end, err := c.EndOfEpoch(ctx, b.Partition, before.epoch)
			if err != nil {
				continue // the next metadata asks again
			}
			if end < before.offset {
				t := stager.Truncation{Partition: b.Partition, First: end, End: before.offset, LeaderEpoch: before.epoch}
				c.loop.Post(func() { c.stager.ReportTruncation(t) })
			}
		}
		ends[b.Partition] = logEnd{b.End, epoch}
	}
}

// EndOfEpoch implements tasks.Kafka.
func (c *Consumer) EndOfEpoch(ctx context.Context, p record.Partition, epoch int32) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	end, _, err := kafka.EndOfEpoch(ctx, c.client, p.Topic, p.Number, epoch)
	return end, err
}
