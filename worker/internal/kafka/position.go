package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// commitPrefix begins a commit's metadata, and the cluster's id and epoch follow. It repeats the
// offset, since a tool that moves an offset for an operator may keep the metadata.
func commitPrefix(offset int64) string { return fmt.Sprintf("chunkline offset=%d cluster=", offset) }

const epochLabel = " epoch="

func (c *Consumer) addCommitMetadata(request *kmsg.OffsetCommitRequest) error {
	for _, t := range request.Topics {
		for i, p := range t.Partitions {
			t.Partitions[i].Metadata = new(commitPrefix(p.Offset) + c.cluster + epochLabel + c.stager.Terms().Epoch)
		}
	}
	return nil
}

func committer(offset int64, metadata string) (c stager.Committer) {
	if names, ok := strings.CutPrefix(metadata, commitPrefix(offset)); ok {
		c.Cluster, c.Epoch, _ = strings.Cut(strings.ToValidUTF8(names, "\uFFFD"), epochLabel)
	}
	return c
}

// noteCommits is called just before assign, which the client gives no metadata.
func (c *Consumer) noteCommits(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.committers = map[record.Partition]stager.Committer{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.Metadata != nil {
				c.committers[record.Partition{Topic: t.Topic, Number: p.Partition}] = committer(p.Offset, *p.Metadata)
			}
		}
	}
	return nil
}

// Position implements stager.Kafka.
func (c *Consumer) Position(ctx context.Context, p record.Partition) (stager.Bounds, stager.GroupOffset, error) {
	fetching, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := kadm.NewClient(c.client).FetchOffsets(fetching, c.Group)
	offset, committed := offsets.Lookup(p.Topic, p.Number)
	group := stager.GroupOffset{Offset: -1, LeaderEpoch: record.NoEpoch}
	if err = errors.Join(err, offset.Err); err != nil {
		return stager.Bounds{}, group, fmt.Errorf("read the group's offsets: %w", err)
	}
	if committed {
		group = stager.GroupOffset{Offset: offset.At, LeaderEpoch: offset.LeaderEpoch, Committer: committer(offset.At, offset.Metadata)}
	}
	s, err := c.readMetadata(ctx)
	bounds, _ := s.boundsOf(p)
	return bounds, group, err
}
