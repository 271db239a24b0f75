package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"chunkline/worker/internal/record"
	"chunkline/worker/internal/stager"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A commit's metadata is "chunkline offset=N cluster=ID epoch=ID unfinished=N". It repeats the
// offset, since a tool that moves an offset for an operator may keep the metadata.
const (
	epochLabel      = " epoch="
	unfinishedLabel = " unfinished="
)

func commitPrefix(offset int64) string { return fmt.Sprintf("chunkline offset=%d cluster=", offset) }

// addCommitMetadata gives each of a request's offsets its metadata.
func (c *Consumer) addCommitMetadata(request *kmsg.OffsetCommitRequest, offsets []stager.Offset) {
	for _, t := range request.Topics {
		for i, p := range t.Partitions {
			o := offsets[indexOf(offsets, t.Topic, t.TopicID, p.Partition)]
			t.Partitions[i].Metadata = new(fmt.Sprint(commitPrefix(p.Offset), c.cluster, epochLabel, c.stager.Terms().Epoch, unfinishedLabel, o.Unfinished))
		}
	}
}

// indexOf finds a partition's offset, or returns -1. Newer versions of the protocol name a topic only by its id.
func indexOf(offsets []stager.Offset, topic string, id [16]byte, number int32) int {
	return slices.IndexFunc(offsets, func(o stager.Offset) bool {
		return o.Number == number && (o.Topic == topic || topic == "" && slices.Equal(o.TopicID, id[:]))
	})
}

// groupOffset returns a committed offset with what its metadata says.
func groupOffset(offset int64, leaderEpoch int32, metadata string) stager.GroupOffset {
	g := stager.GroupOffset{Offset: offset, LeaderEpoch: leaderEpoch}
	if rest, ok := strings.CutPrefix(metadata, commitPrefix(offset)); ok {
		names, unfinished, _ := strings.Cut(strings.ToValidUTF8(rest, "\uFFFD"), unfinishedLabel)
		g.Cluster, g.Epoch, _ = strings.Cut(names, epochLabel)
		if first, err := strconv.ParseInt(unfinished, 10, 64); err == nil && first >= 0 {
			g.Unfinished = &first
		}
	}
	return g
}

// noteCommits is called just before assign, which the client gives no metadata.
func (c *Consumer) noteCommits(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.commitMetadata = map[record.Partition]string{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.Metadata != nil {
				c.commitMetadata[record.Partition{Topic: t.Topic, Number: p.Partition}] = *p.Metadata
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
		group = groupOffset(offset.At, offset.LeaderEpoch, offset.Metadata)
	}
	s, err := c.readMetadata(ctx)
	bounds, _ := s.boundsOf(p)
	return bounds, group, err
}
