package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/source/partitions"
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
func write(ctx context.Context, client *kgo.Client, topic partitions.Topic, records []*kgo.Record) error {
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
