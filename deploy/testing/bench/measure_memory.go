package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// memoryLimit is a worker's default budget and what it may take beyond that, in MiB.
const memoryLimit = 256 + 128

// backlog is a topic that is hard on memory.
type backlog struct {
	name            string
	files           int
	size, chunkSize int64
	partitions      int32
	zeros           bool
}

type backlogs []backlog

var (
	largeBacklogs = backlogs{
		{"a file of 1 GiB", 1, gib, chunkSize, defaultPartitions, false},
		{"a file of 10 GiB", 1, 10 * gib, chunkSize, defaultPartitions, false},
		{"2,000 files of 1 MiB, interleaved", 2000, mib, 256 * kib, defaultPartitions, false},
		{"2 GiB of compressed zeros", 1, 2 * gib, chunkSize, defaultPartitions, true},
	}
	// The headline has a measure of its own, so that it can be run more often than the others.
	wideBacklog = backlogs{{"a stripe on each of 200 partitions", 1, 200 * stripeSize, chunkSize, 200, false}}
)

// measureMemory takes a worker's peak memory as it drains each backlog.
func (all backlogs) measureMemory(ctx context.Context, s *site) error {
	for _, c := range all {
		err := s.rounds(ctx, c.partitions, func(ctx context.Context, r *round) error {
			files, codec := newFiles(c.files, c.size, c.chunkSize), kgo.NoCompression()
			if c.zeros {
				files[0].random, codec = nil, kgo.ZstdCompression()
			}
			if err := r.fill(ctx, c.partitions, files, kgo.ProducerBatchCompression(codec)); err != nil {
				return err
			}
			cost, err := r.drain(ctx, "Draining "+c.name, files)
			if err != nil {
				return err
			}
			s.sheet.Read(most("A worker's peak memory, "+c.name, memoryLimit, " MiB"), peakOf(cost, "worker"))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
