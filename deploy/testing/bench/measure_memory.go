package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// memoryLimit is a worker's default budget and what it may take beyond that, in MiB.
const memoryLimit = 256 + 128

// measureMemory has one worker drain topics that are hard on memory, each in its own way.
func measureMemory(ctx context.Context, s *site) error {
	for _, c := range []struct {
		name            string
		files           int
		size, chunkSize int64
		partitions      int32
		zeros           bool
	}{
		{"a file of 1 GiB", 1, gib, chunkSize, defaultPartitions, false},
		{"a file of 10 GiB", 1, 10 * gib, chunkSize, defaultPartitions, false},
		{"2,000 files of 1 MiB, interleaved", 2000, mib, 256 * kib, defaultPartitions, false},
		{"a stripe on each of 200 partitions", 1, 200 * stripeSize, chunkSize, 200, false},
		{"2 GiB of compressed zeros", 1, 2 * gib, chunkSize, defaultPartitions, true},
	} {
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
