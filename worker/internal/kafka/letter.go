package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"chunkline/worker/internal/engine"
)

// letter is the value of a record on the dead-letter topic.
type letter struct {
	Version   int            `json:"chunkline"`
	Group     string         `json:"group"`
	Topic     string         `json:"topic"`
	Partition int32          `json:"partition"`
	Offset    int64          `json:"offset"`
	Reason    string         `json:"reason"`
	Headers   []letterHeader `json:"headers"`
}

type letterHeader struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// DeadLetter implements engine.Kafka.
func (c *Consumer) DeadLetter(ctx context.Context, l engine.Letter) error {
	body := letter{Version: 1, Group: c.Group, Topic: l.Topic, Partition: l.Number, Offset: l.Offset, Reason: l.Reason, Headers: []letterHeader{}}
	for _, h := range l.Headers {
		body.Headers = append(body.Headers, letterHeader{h.Key, string(h.Value)})
	}
	value, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return c.produce(ctx, &kgo.Record{Topic: c.DeadTopic, Key: fmt.Appendf(nil, "%s/%d/%d", l.Topic, l.Number, l.Offset), Value: value})
}

// produce writes records of one topic.
func (c *Consumer) produce(ctx context.Context, records ...*kgo.Record) error {
	topic := records[0].Topic
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	err := c.side.ProduceSync(ctx, records...).FirstErr()
	if errors.Is(err, kerr.UnknownTopicID) {
		c.side.PurgeTopicsFromProducing(topic) // it was recreated
	}
	if err != nil {
		return fmt.Errorf("write to topic %s: %w", topic, err)
	}
	return nil
}
