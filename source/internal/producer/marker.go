package producer

import (
	"context"
	"fmt"
	"math"
	"slices"

	"chunkline/source/chunk"
	"chunkline/source/kafka"
)

// MarkerChunkSize is ChunkSize for a marker, whose last chunk also carries two offsets for each partition.
func (p *Producer) MarkerChunkSize(f chunk.File) (int64, error) {
	size, err := p.ChunkSize(f)
	if err != nil {
		return 0, err
	}
	headers := p.markerOverhead(f)
	if headers >= p.batchLimit {
		return 0, p.tooLarge(1, headers)
	}
	return min(size, p.batchLimit-headers), nil
}

func (p *Producer) markerOverhead(f chunk.File) int64 {
	r, offsets := widest(f), slices.Repeat([]int64{math.MaxInt64}, len(p.metadata.Load().Partitions))
	r.After, r.Folder = &chunk.Position{Topic: p.Topic.Name, Offsets: offsets}, &chunk.Folder{Since: offsets, Complete: f.To}
	return p.sealedSize(r)
}

// FitFolder leaves out as many of a marker's complete sites as its record has no room for. Those release it only if
// they have read its folder from Kafka, or once it is sent to them again.
func (p *Producer) FitFolder(r *chunk.Record) {
	for f := r.Folder; f != nil && len(f.Complete) > 0 && p.sealedSize(*r) > p.batchLimit; {
		f.Complete = f.Complete[:len(f.Complete)-1]
	}
}

// End returns the end offset of every partition, which lies beyond each record that was acknowledged before the
// call. It waits for a partition that has no leader, since that one may have such records.
func (p *Producer) End(ctx context.Context) (end *chunk.Position, err error) {
	waiting := kafka.Waiter{Log: p.cfg.Log}
	err = waiting.Retry(ctx, func() (err error) {
		if end, err = p.listEnd(ctx); err != nil {
			return fmt.Errorf("a marker needs the end offsets of topic %q: %w", p.Topic.Name, err)
		}
		return nil
	})
	return end, err
}

func (p *Producer) listEnd(ctx context.Context) (*chunk.Position, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client := p.client.Load()
	topic, err := kafka.DescribeOne(ctx, client, p.Topic.Name)
	if err != nil {
		return nil, err
	}
	offsets, err := kafka.ListOffsets(ctx, client, []kafka.Topic{topic}, kafka.Latest)
	if err != nil {
		return nil, err
	}
	end := &chunk.Position{Topic: topic.Name}
	for number := range topic.Partitions {
		offset, listed := offsets[kafka.PartitionID{Topic: topic.Name, Number: int32(number)}]
		if !listed {
			return nil, fmt.Errorf("partition %d has no leader", number)
		}
		end.Offsets = append(end.Offsets, offset)
	}
	return end, nil
}
