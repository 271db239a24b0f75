package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"chunkline/source/kafka"
	"chunkline/worker/internal/record"
)

const (
	retentionInterval  = time.Minute
	nearRetentionShare = 0.8
)

// WatchRetention passes on, now and then until ctx ends, each partition's
// offset below which records have used most of their retention time. A topic
// whose settings may not be read is left out.
func (c *Consumer) WatchRetention(ctx context.Context, report func(map[record.Partition]int64)) {
	denied := map[string]bool{}
	for {
		nearRetention, wait := map[record.Partition]int64{}, retentionInterval
		for _, topic := range c.Topics {
			retention, err := c.findNearRetention(ctx, topic, nearRetention)
			switch {
			case errors.Is(err, kerr.TopicAuthorizationFailed) && !denied[topic]:
				denied[topic] = true
				c.Log.Info("without DescribeConfigs on the topic, nothing warns before Kafka deletes records that are still needed", "topic", topic)
			case err != nil:
				c.Log.Debug("the topic's retention is not known", "topic", topic, "error", err)
			case retention > 0:
				wait = min(wait, max(retention/20, time.Second))
			}
		}
		report(nearRetention)
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (c *Consumer) findNearRetention(ctx context.Context, topic string, nearRetention map[record.Partition]int64) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	millis, err := kafka.TopicSetting(ctx, c.client, topic, "retention.ms")
	if err != nil {
		return 0, err
	}
	cutoff := time.Now().UnixMilli() - int64(nearRetentionShare*float64(millis))
	if millis <= 0 || cutoff <= 0 {
		return 0, nil // for ever
	}
	offsets, err := kadm.NewClient(c.client).ListOffsetsAfterMilli(ctx, cutoff, topic)
	offsets.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			nearRetention[record.Partition{Topic: o.Topic, Number: o.Partition}] = o.Offset
		}
	})
	return time.Duration(millis) * time.Millisecond, err
}
