package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/worker/internal/engine"
)

// commitPrefix begins a commit's metadata, and the cluster's id and epoch follow. It repeats the
// offset, since a tool that moves an offset for an operator may keep the metadata.
func commitPrefix(offset int64) string { return fmt.Sprintf("chunkline offset=%d cluster=", offset) }

const epochLabel = " epoch="

func (c *Consumer) nameCluster(request *kmsg.OffsetCommitRequest) error {
	for _, t := range request.Topics {
		for i, p := range t.Partitions {
			t.Partitions[i].Metadata = new(commitPrefix(p.Offset) + c.cluster + epochLabel + c.engine.Terms.Epoch)
		}
	}
	return nil
}

func committer(offset int64, metadata string) (c engine.Committer) {
	if names, ok := strings.CutPrefix(metadata, commitPrefix(offset)); ok {
		c.Cluster, c.Epoch, _ = strings.Cut(strings.ToValidUTF8(names, "\uFFFD"), epochLabel)
	}
	return c
}

// noteCommits is called just before assign, which the client gives no metadata.
func (c *Consumer) noteCommits(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.committers = map[engine.Partition]engine.Committer{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.Metadata != nil {
				c.committers[engine.Partition{Topic: t.Topic, Number: p.Partition}] = committer(p.Offset, *p.Metadata)
			}
		}
	}
	return nil
}

// Position implements engine.Kafka.
func (c *Consumer) Position(ctx context.Context, p engine.Partition) (engine.Bounds, engine.GroupOffset, error) {
	fetching, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := kadm.NewClient(c.side).FetchOffsets(fetching, c.Group)
	offset, committed := offsets.Lookup(p.Topic, p.Number)
	group := engine.GroupOffset{Offset: -1, LeaderEpoch: engine.NoEpoch}
	if err = errors.Join(err, offset.Err); err != nil {
		return engine.Bounds{}, group, fmt.Errorf("read the group's offsets: %w", err)
	}
	if committed {
		group = engine.GroupOffset{Offset: offset.At, LeaderEpoch: offset.LeaderEpoch, Committer: committer(offset.At, offset.Metadata)}
	}
	s, err := c.takeSurvey(ctx)
	bounds, _ := s.boundsOf(p)
	return bounds, group, err
}
