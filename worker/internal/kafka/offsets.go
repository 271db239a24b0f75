package kafka

import (
	"context"
	"errors"
	"sync"

	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

type startOffsets = map[string]map[int32]kgo.Offset

// assign has the ledger say where each new partition is read from. It waits out
// any outage: ctx ends if the group moves on meanwhile.
func (c *Consumer) assign(ctx context.Context, committed startOffsets) (startOffsets, error) {
	if err := c.awaitOwnership(ctx); err != nil {
		return nil, err
	}
	attempts := 0
	var s metadata
	err := everySecond.Wait(ctx, func() (err error) {
		s, err = c.readMetadata(ctx)
		if attempts++; err == nil && attempts < 3 {
			err = s.offsetsErr // after that, a partition that does not answer holds up no other
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	starts := startOffsets{}
	var filling sync.Mutex
	var group errgroup.Group
	for topic := range committed {
		starts[topic] = map[int32]kgo.Offset{}
	}
	for topic, partitions := range committed {
		for number, offset := range partitions {
			group.Go(func() error {
				start, err := c.startPartition(ctx, s, record.Partition{Topic: topic, Number: number}, offset.EpochOffset())
				filling.Lock()
				defer filling.Unlock()
				starts[topic][number] = kgo.NewOffset().At(start.Offset).WithEpoch(start.LeaderEpoch) // which the client validates
				return err
			})
		}
	}
	return starts, group.Wait()
}

func (c *Consumer) startPartition(ctx context.Context, s metadata, p record.Partition, committed kgo.EpochOffset) (stager.Start, error) {
	c.mu.Lock()
	group := groupOffset(committed.Offset, committed.Epoch, c.commitMetadata[p])
	c.mu.Unlock()
	bounds, answered := s.boundsOf(p)
	a := stager.Assignment{Partition: p, TopicID: s.topicID(p.Topic)}
	start, err := c.stager.StartOffset(ctx, a, bounds, group)
	if err != nil {
		return start, err
	}
	if !answered {
		bounds.End = start.Offset
	}
	c.mu.Lock()
	c.serial++
	a.Serial, c.owned[p] = c.serial, c.serial
	c.mu.Unlock()
	c.loop.Post(func() { c.stager.Assign(a, start, bounds.End) })
	return start, nil
}

func (c *Consumer) owns(p record.Partition) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.owned[p] != 0
}

func (c *Consumer) revoke(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
	for topic, numbers := range revoked {
		for _, number := range numbers {
			p := record.Partition{Topic: topic, Number: number}
			c.mu.Lock()
			delete(c.owned, p)
			c.mu.Unlock()
			c.loop.Post(func() { c.stager.Revoke(p) })
		}
	}
}

// Commit implements stager.Kafka.
func (c *Consumer) Commit(ctx context.Context, offsets []stager.Offset) (acknowledged []stager.Offset, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	commit := map[string]map[int32]kgo.EpochOffset{}
	for _, o := range offsets {
		if c.owned[o.Partition] != o.Serial {
			continue
		}
		if commit[o.Topic] == nil {
			commit[o.Topic] = map[int32]kgo.EpochOffset{}
		}
		commit[o.Topic][o.Number] = kgo.EpochOffset{Epoch: o.LeaderEpoch, Offset: o.Next}
	}
	if len(commit) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		c.addCommitMetadata(request, offsets)
		return nil
	})
	c.group.CommitOffsetsSync(ctx, commit, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if failure = err; err != nil {
			return
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				i := indexOf(offsets, t.Topic, t.TopicID, p.Partition)
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					failure = errors.Join(failure, err)
				} else if i >= 0 {
					acknowledged = append(acknowledged, offsets[i])
				}
			}
		}
	})
	return acknowledged, failure
}
