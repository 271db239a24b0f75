package producer

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"chunkline/source/kafka"
	"chunkline/source/retry"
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
	waiting := outage{log: log}
	err = waiting.retries().Wait(ctx, func() error {
		topic = Topic{Name: name}
		// Sent together, the two requests share a connection and save three round trips.
		limited := make(chan error, 1)
		go func() { limited <- topic.readLimit(ctx, client) }()
		metadata, err := kafka.DescribeOne(ctx, client, name)
		if err = cmp.Or(err, <-limited); err == nil {
			topic.metadata, topic.Cluster, topic.ID = metadata, metadata.Cluster, hex.EncodeToString(metadata.ID[:])
			waiting.end()
			return nil
		}
		if err = fmt.Errorf("topic %q: %w", name, err); kafka.IsFatal(err) {
			return backoff.Permanent(err)
		}
		return err
	})
	return topic, err
}

func (t *Topic) readLimit(ctx context.Context, client *kgo.Client) error {
	var topic kadm.ResourceConfig
	topics, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, t.Name)
	if err == nil && len(topics) > 0 {
		topic, err = topics[0], topics[0].Err
	}
	switch {
	case err == nil, kafka.IsFatal(err) && !errors.Is(err, kerr.UnsupportedVersion):
	case kafka.IsFatal(err), lacksDescribeConfigs(ctx, client):
		t.Limit, t.requestLimit, t.Assumed = eventHubsBatch, eventHubsRequest, true
		return nil
	default:
		return err
	}
	t.Limit, t.Assumed = defaultLimit, true
	for _, config := range topic.Configs {
		if limit, err := strconv.ParseInt(config.MaybeValue(), 10, 64); err == nil && config.Key == limitKey {
			t.Limit, t.Assumed = limit, false
		}
	}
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

// outage logs a wait for Kafka: at its start, every 30 seconds, and at its end.
type outage struct {
	log           *slog.Logger
	since, logged time.Time
	reason        string // as last told
}

// retries returns a policy that waits the outage out.
func (o *outage) retries() retry.Policy {
	return retry.Policy{Initial: 50 * time.Millisecond, Max: 2 * time.Second, Notify: func(err error, _ time.Duration) { o.report(err) }}
}

func (o *outage) report(reason error) {
	const reminder = 30 * time.Second
	if o.since.IsZero() {
		o.since = time.Now()
	} else if time.Since(o.logged) < reminder && (o.reason == reason.Error() || !errors.As(reason, new(unwritable))) {
		return
	}
	o.logged, o.reason = time.Now(), reason.Error()
	o.log.Warn("waiting for Kafka", "reason", reason)
}

func (o *outage) end() {
	if !o.since.IsZero() {
		o.log.Info("Kafka answers again", "after", time.Since(o.since).Round(time.Second))
		o.since = time.Time{}
	}
}
