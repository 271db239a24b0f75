package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
	"chunkline/source/envelope"
	"chunkline/source/event"
	"chunkline/source/kafka"
	"chunkline/worker/internal/stager"
)

func newProducer(options []kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(slices.Clone(options),
		kgo.MetadataMinAge(time.Second), kgo.AllowIdempotentProduceCancellation(), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
}

// produce writes records of the events topic or of the dead-letter topic.
func (c *Consumer) produce(ctx context.Context, records ...*kgo.Record) error {
	return write(ctx, c.client, (*c.latest.Load())[records[0].Topic], records)
}

// write sends each record to its key's partition, as Kafka's own clients choose it.
// While that one cannot be written it takes another, so that a dead broker holds up
// no receipt.
func write(ctx context.Context, client *kgo.Client, topic kafka.Topic, records []*kgo.Record) error {
	allowed, _ := client.OptValue(kgo.ProduceRequestTimeout).(time.Duration)
	ctx, cancel := context.WithTimeout(ctx, max(2*requestTimeout, allowed))
	defer cancel()
	err := topic.Err
	if err == nil {
		byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic.Name)
		for _, r := range records {
			r.Context, r.Partition = ctx, topic.Choose(byKey.Partition(r, len(topic.Partitions)))
		}
		err = client.ProduceSync(ctx, records...).FirstErr()
	}
	if errors.Is(err, kerr.UnknownTopicID) {
		client.PurgeTopicsFromProducing(topic.Name) // it was recreated
	}
	if err != nil {
		return fmt.Errorf("write to topic %s: %w", topic.Name, err)
	}
	return nil
}

// Notify implements tasks.Kafka.
func (c *Consumer) Notify(ctx context.Context, events []*wire.Event) error {
	var records []*kgo.Record
	replies := map[string][]*kgo.Record{}
	for _, n := range events {
		var signature []chunk.Header
		if c.Signer != nil {
			signature = c.Signer.SignAs(envelope.KindEvent, n.Body)
		}
		records = append(records, eventRecord(c.EventsTopic, n, signature))
		if n.ReplyTo != "" {
			replies[n.ReplyTo] = append(replies[n.ReplyTo], eventRecord(n.ReplyTo, n, signature))
		}
	}
	if err := c.produce(ctx, records...); err != nil {
		return err
	}
	return c.replies.send(ctx, replies)
}

func eventRecord(topic string, n *wire.Event, signature []chunk.Header) *kgo.Record {
	r := &kgo.Record{
		Topic: topic, Key: []byte(n.Path), Value: n.Body,
		Headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte(event.ContentType)}},
	}
	kafka.AddHeaders(r, signature)
	return r
}

// DeadLetter implements stager.Kafka.
func (c *Consumer) DeadLetter(ctx context.Context, letters ...stager.DeadLetter) error {
	var records []*kgo.Record
	for _, l := range letters {
		body := event.DeadLetter{
			Version: 1, Group: c.Group, Topic: l.Topic, Partition: l.Number, Offset: l.Offset, Reason: l.Reason,
			Retryable: l.Retryable, Retried: l.Retried, Headers: []event.DeadLetterHeader{},
		}
		for _, h := range l.Headers {
			body.Headers = append(body.Headers, event.DeadLetterHeader{Key: h.Key, Value: string(h.Value)})
		}
		value, err := json.Marshal(body)
		if err != nil {
			return err
		}
		records = append(records, &kgo.Record{Topic: c.DeadTopic, Key: fmt.Appendf(nil, "%s/%d/%d", l.Topic, l.Number, l.Offset), Value: value})
	}
	return c.produce(ctx, records...)
}
