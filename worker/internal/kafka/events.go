package kafka

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// Notify implements engine.Kafka. Any sender can name a topic to reply to, so
// one that cannot be written loses its copy and holds nothing up.
func (c *Consumer) Notify(ctx context.Context, notices []*wire.Notice) error {
	var events []*kgo.Record
	replies := map[string][]*kgo.Record{}
	for _, n := range notices {
		events = append(events, eventRecord(c.EventsTopic, n))
		if n.ReplyTo != "" {
			replies[n.ReplyTo] = append(replies[n.ReplyTo], eventRecord(n.ReplyTo, n))
		}
	}
	if err := c.produce(ctx, events...); err != nil {
		return err
	}
	var replying sync.WaitGroup
	for topic, records := range replies {
		replying.Go(func() {
			if err := c.reply(ctx, topic, records); err != nil && ctx.Err() == nil {
				c.Log.Warn("receipts were not sent", "topic", topic, "count", len(records), "error", err)
			}
		})
	}
	replying.Wait()
	return ctx.Err()
}

func (c *Consumer) reply(ctx context.Context, topic string, records []*kgo.Record) error {
	// The producer would take seconds to give up on a missing topic.
	if _, err := identify(ctx, c.side, []string{topic}); err != nil {
		return err
	}
	return c.produce(ctx, records...)
}

func eventRecord(topic string, n *wire.Notice) *kgo.Record {
	return &kgo.Record{
		Topic: topic, Key: []byte(n.Path), Value: n.Body,
		Headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte(event.ContentType)}},
	}
}
