package kafka

import (
	"context"
	"encoding/json"
	"fmt"

	"chunkline/worker/internal/stager"

	"github.com/twmb/franz-go/pkg/kgo"
)

// deadLetter is the value of a record on the dead-letter topic.
type deadLetter struct {
	Version   int                `json:"chunkline"`
	Group     string             `json:"group"`
	Topic     string             `json:"topic"`
	Partition int32              `json:"partition"`
	Offset    int64              `json:"offset"`
	Reason    string             `json:"reason"`
	Headers   []deadLetterHeader `json:"headers"`
}

type deadLetterHeader struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// DeadLetter implements stager.Kafka.
func (c *Consumer) DeadLetter(ctx context.Context, l stager.DeadLetter) error {
	body := deadLetter{Version: 1, Group: c.Group, Topic: l.Topic, Partition: l.Number, Offset: l.Offset, Reason: l.Reason, Headers: []deadLetterHeader{}}
	for _, h := range l.Headers {
		body.Headers = append(body.Headers, deadLetterHeader{h.Key, string(h.Value)})
	}
	value, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return c.produce(ctx, &kgo.Record{Topic: c.DeadTopic, Key: fmt.Appendf(nil, "%s/%d/%d", l.Topic, l.Number, l.Offset), Value: value})
}
