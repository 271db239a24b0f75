package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// Notify implements tasks.Kafka.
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
	return c.replies.send(ctx, replies)
}

func eventRecord(topic string, n *wire.Notice) *kgo.Record {
	return &kgo.Record{
		Topic: topic, Key: []byte(n.Path), Value: n.Body,
		Headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte(event.ContentType)}},
	}
}
