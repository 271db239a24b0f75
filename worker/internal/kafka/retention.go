package kafka

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"chunkline/worker/internal/engine"
)

const (
	retentionInterval = time.Minute
	nearRetention     = 0.8
)

// WatchRetention passes on, now and then until ctx ends, each partition's
// offset below which records have used most of their retention time. A topic
// whose settings may not be read is left out.
func (c *Consumer) WatchRetention(ctx context.Context, report func(map[engine.Partition]int64)) {
	for {
		aging, wait := map[engine.Partition]int64{}, retentionInterval
		for _, topic := range c.Topics {
			retention, err := c.findAging(ctx, topic, aging)
			if err != nil {
				c.Log.Debug("the topic's retention is not known", "topic", topic, "error", err)
			} else if retention > 0 {
				wait = min(wait, max(retention/20, time.Second))
			}
		}
		if report(aging); sleep(ctx, wait) != nil {
			return
		}
	}
}

func (c *Consumer) findAging(ctx context.Context, topic string, aging map[engine.Partition]int64) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	admin := kadm.NewClient(c.side)
	configs, err := admin.DescribeTopicConfigs(ctx, topic)
	config, missing := configs.On(topic, nil)
	if err = errors.Join(err, missing, config.Err); err != nil {
		return 0, err
	}
	var millis int64
	for _, setting := range config.Configs {
		if setting.Key == "retention.ms" {
			millis, _ = strconv.ParseInt(setting.MaybeValue(), 10, 64) // 0 if it is no number
		}
	}
	cutoff := time.Now().UnixMilli() - int64(nearRetention*float64(millis))
	if millis <= 0 || cutoff <= 0 {
		return 0, nil // for ever
	}
	offsets, err := admin.ListOffsetsAfterMilli(ctx, cutoff, topic)
	offsets.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			aging[engine.Partition{Topic: o.Topic, Number: o.Partition}] = o.Offset
		}
	})
	return time.Duration(millis) * time.Millisecond, err
}
