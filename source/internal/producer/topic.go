package producer

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/kafka"
)

const (
	limitKey     = "max.message.bytes"
	defaultLimit = 1_048_588 // Kafka's

	// Azure Event Hubs does not answer DescribeConfigs, and limits a whole request instead of a batch.
	eventHubsRequest = 1_000_000
	eventHubsBatch   = eventHubsRequest - 4<<10
)

// Topic is what a sender needs to know of its topic.
type Topic struct {
	Name    string
	Cluster string // the cluster's id, if the brokers tell it
	ID      string // all zeros before Kafka 2.8
	Limit   int64  // bytes in a record batch
	Assumed bool   // the limit may not be read, so it is the service's default

	requestLimit int64 // 0 if there is none worth knowing
	metadata     kafka.Topic
}

// describe waits until the topic exists and Kafka answers.
func describe(ctx context.Context, client *kgo.Client, log *slog.Logger, name string) (topic Topic, err error) {
	waiting := kafka.Waiter{Log: log}
	err = waiting.Retry(ctx, func() error {
		topic = Topic{Name: name}
		// Sent together, the two requests share a connection and save three round trips.
		limited := make(chan error, 1)
		go func() { limited <- topic.readLimit(ctx, client) }()
		metadata, err := kafka.DescribeOne(ctx, client, name)
		if err = cmp.Or(err, <-limited); err != nil {
			return fmt.Errorf("topic %q: %w", name, err)
		}
		topic.metadata, topic.Cluster, topic.ID = metadata, metadata.Cluster, hex.EncodeToString(metadata.ID[:])
		return nil
	})
	return topic, err
}

func (t *Topic) readLimit(ctx context.Context, client *kgo.Client) error {
	limit, err := kafka.TopicSetting(ctx, client, t.Name, limitKey)
	switch {
	case err == nil, kafka.IsFatal(err) && !errors.Is(err, kerr.UnsupportedVersion):
	case kafka.IsFatal(err), lacksDescribeConfigs(ctx, client):
		t.Limit, t.requestLimit, t.Assumed = eventHubsBatch, eventHubsRequest, true
		return nil
	default:
		return err
	}
	t.Limit, t.Assumed = cmp.Or(limit, defaultLimit), limit == 0
	return nil
}

// lacksDescribeConfigs asks the broker, since the client's own error for that has no type.
func lacksDescribeConfigs(ctx context.Context, client *kgo.Client) bool {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "chunkline", "1"
	response, err := request.RequestWith(ctx, client)
	return err == nil && response.ErrorCode == 0 && !slices.ContainsFunc(response.ApiKeys, func(key kmsg.ApiVersionsResponseApiKey) bool {
		return key.ApiKey == kmsg.DescribeConfigs.Int16()
	})
}
