package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api/wire"
	"chunkline/source/event"
)

// Notify implements engine.Kafka. Any sender can name a topic to reply to, so
// one that is missing or forbidden loses its copy and holds nothing up.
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
	for topic, records := range replies {
		if err := c.reply(ctx, topic, records); slices.ContainsFunc(topicFaults, func(fault error) bool { return errors.Is(err, fault) }) {
			c.Log.Warn("receipts were not sent", "topic", topic, "count", len(records), "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

var topicFaults = []error{
	kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException, kerr.MessageTooLarge, kerr.InvalidRecord,
}

func (c *Consumer) reply(ctx context.Context, topic string, records []*kgo.Record) error {
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The producer would take seconds to give up on a missing topic.
	if _, err := identify(asking, c.side, []string{topic}); err != nil {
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
