package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
)

// logPattern matches the files of the broker's log of a topic.
func (r *round) logPattern(topic string) string {
	return filepath.Join(r.kafkaDir, "data", topic+"-[0-9]*", "*.log")
}

// topicSize is what a topic's records take in the broker's log, with their headers and batches.
func (r *round) topicSize(topic string) (size int64, err error) {
	names, err := filepath.Glob(r.logPattern(topic))
	if err == nil && len(names) == 0 {
		return 0, fmt.Errorf("no file matches %s", r.logPattern(topic))
	}
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return 0, err
		}
		size += info.Size()
	}
	return size, err
}

// checkFormat fails unless the first records that it gets from the round's topic have a version of the record format.
func (r *round) checkFormat(ctx context.Context, want string) error {
	client, err := r.KafkaClient(kgo.ConsumeTopics(r.Topic))
	if err != nil {
		return err
	}
	defer client.Close()
	fetches := client.PollFetches(ctx)
	for _, record := range fetches.Records() {
		var got string
		for _, h := range record.Headers {
			if h.Key == "chunkline" {
				got = string(h.Value)
			}
		}
		if got != want {
			return fmt.Errorf("a record has the format %q, not %q", got, want)
		}
	}
	return fetches.Err()
}
