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
	sizeInterval       = 5 * time.Second // under retention.bytes, since a partition can fill at any speed
	nearRetentionShare = 0.8
)

// WatchRetention passes on, now and then until ctx ends, each partition's
// offset below which records have used most of the topic's retention, by age or by
// size. A topic whose settings may not be read is left out.
func (c *Consumer) WatchRetention(ctx context.Context, report func(map[record.Partition]int64)) {
	denied := map[string]bool{}
	for {
		nearRetention, wait := map[record.Partition]int64{}, retentionInterval
		for _, topic := range c.Topics {
			again, err := c.findNearRetention(ctx, topic, nearRetention)
			switch {
			case errors.Is(err, kerr.TopicAuthorizationFailed) && !denied[topic]:
				denied[topic] = true
				c.Log.Info("without DescribeConfigs on the topic, nothing warns before Kafka deletes records that are still needed", "topic", topic)
			case err != nil:
				c.Log.Debug("the topic's retention is not known", "topic", topic, "error", err)
			default:
				wait = min(wait, again)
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

// findNearRetention notes the offsets of a topic's partitions, and returns how soon to look again.
func (c *Consumer) findNearRetention(ctx context.Context, topic string, nearRetention map[record.Partition]int64) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	millis, err := kafka.TopicSetting(ctx, c.client, topic, "retention.ms")
	if err != nil {
		return 0, err
	}
	bytes, err := kafka.TopicSetting(ctx, c.client, topic, "retention.bytes")
	if err != nil {
		return 0, err
	}
	admin, wait := kadm.NewClient(c.client), retentionInterval
	var old, ends kadm.ListedOffsets
	var ageErr, sizeErr error
	if cutoff := time.Now().UnixMilli() - int64(nearRetentionShare*float64(millis)); millis > 0 && cutoff > 0 {
		old, ageErr = admin.ListOffsetsAfterMilli(ctx, cutoff, topic)
		wait = min(wait, max(time.Duration(millis)*time.Millisecond/20, time.Second))
	}
	if bytes > 0 {
		ends, sizeErr = admin.ListEndOffsets(ctx, topic)
		wait = min(wait, sizeInterval)
	}
	old.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			nearRetention[record.Partition{Topic: o.Topic, Number: o.Partition}] = o.Offset
		}
	})
	ends.Each(func(end kadm.ListedOffset) {
		p := record.Partition{Topic: end.Topic, Number: end.Partition}
		if fitting, known := c.sizes.fitting(p, nearRetentionShare*float64(bytes)); known && end.Err == nil {
			nearRetention[p] = max(nearRetention[p], end.Offset-int64(min(fitting, float64(end.Offset))))
		}
	})
	return wait, errors.Join(ageErr, sizeErr)
}
