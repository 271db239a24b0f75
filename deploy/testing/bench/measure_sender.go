package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/deploy/testing/bench/internal/report"
	"chunkline/deploy/testing/rig"
	"chunkline/source/chunk"
)

const titleSender = "Sending 2 GiB"

// measureSender sets the sender against the bare producer, with no worker reading.
func measureSender(ctx context.Context, s *site) error {
	from, err := s.newFolder(1, 2*gib)
	if err != nil {
		return err
	}
	name := filepath.Join(from.dir, from.files[0].Path)
	return s.rounds(ctx, 1, func(ctx context.Context, r *round) error {
		var ours, bare report.Cost
		err := r.alternate(func() (err error) {
			ours, err = r.produce(ctx, titleSender+": chunkline", from, func(topic string) (*rig.Process, error) {
				return r.StartSender("sender", "send", "--topic", topic, name)
			})
			return err
		}, func() (err error) {
			bare, err = r.produce(ctx, titleSender+": bare producer", from, func(topic string) (*rig.Process, error) {
				return r.Spawn("producer", r.bare, r.env(), "produce", topic, from.dir, from.files[0].Path)
			})
			return err
		})
		s.sheet.Read(ratio("The sender alone, against the bare producer", report.AtLeast, 0.9), ours.Rate()/bare.Rate())
		return err
	})
}

// produce has a program send a folder's one file to a new topic, and checks what that holds.
func (r *round) produce(ctx context.Context, name string, from folder, start func(topic string) (*rig.Process, error)) (report.Cost, error) {
	f, topic := from.files[0], fmt.Sprintf("%s-%d", r.Topic, len(r.sheet.Costs))
	if err := errors.Join(r.CreateTopic(ctx, topic, defaultPartitions), from.warm()); err != nil {
		return report.Cost{}, err
	}
	cost, err := r.trial(ctx, name, withKafka, f.Size, func(m *meter) error {
		process, err := start(topic)
		return m.finish("sender", process, err)
	})
	if err == nil {
		err = r.checkTopic(ctx, topic, f)
	}
	_, deleting := r.Admin.DeleteTopic(ctx, topic)
	return cost, errors.Join(err, deleting)
}

func (r *round) checkTopic(ctx context.Context, topic string, f *file) error {
	client, err := r.KafkaClient(kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	chunks := make([]chunk.Sum, (f.Size+f.ChunkSize-1)/f.ChunkSize)
	for left := len(chunks); left > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, record := range fetches.Records() {
			var headers []chunk.Header
			for _, h := range record.Headers {
				headers = append(headers, chunk.Header(h))
			}
			c, err := chunk.Decode(headers, record.Value) // which checks the value against its CRC
			if err != nil {
				return err
			}
			if c.ChunkSize != f.ChunkSize {
				return fmt.Errorf("chunks have %d bytes, and the yardstick's have %d", c.ChunkSize, f.ChunkSize)
			}
			chunks[c.Index] = chunk.Sum{CRC: c.CRC, Size: int64(len(c.Value))}
			left--
		}
	}
	var sum chunk.Sum
	for _, c := range chunks {
		sum.Add(c.CRC, c.Size)
	}
	return f.compare(sum.Size, sum.CRC)
}
