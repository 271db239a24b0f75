package producer

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	limitKey     = "max.message.bytes"
	defaultLimit = 1_048_588 // Kafka's
)

// Topic is what a sender needs to know of its topic.
type Topic struct {
	Name    string
	ID      string // all zeros before Kafka 2.8
	Limit   int64  // bytes in a record batch
	Assumed bool   // the limit may not be read, so it is Kafka's default
}

// describe waits until the topic exists and Kafka answers.
func describe(ctx context.Context, client *kgo.Client, log *slog.Logger, name string) (Topic, error) {
	waiting := outage{log: log}
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		topic := Topic{Name: name}
		var err error
		if topic.ID, err = topicID(ctx, client, name); err == nil {
			topic.Limit, topic.Assumed, err = topicLimit(ctx, client, name)
		}
		switch {
		case err == nil:
			waiting.end()
			return topic, nil
		case refused(err):
			return Topic{}, fmt.Errorf("topic %q: %w", name, err)
		case ctx.Err() == nil:
			waiting.note(fmt.Errorf("topic %q: %w", name, err))
		}
		select {
		case <-ctx.Done():
			return Topic{}, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// topicID asks the broker itself, since the client's cache may be seconds old.
func topicID(ctx context.Context, client *kgo.Client, name string) (string, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return "", err
	}
	if len(reply.Topics) != 1 {
		return "", fmt.Errorf("the broker described %d topics", len(reply.Topics))
	}
	return hex.EncodeToString(reply.Topics[0].TopicID[:]), kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

func topicLimit(ctx context.Context, client *kgo.Client, name string) (limit int64, assumed bool, err error) {
	var topic kadm.ResourceConfig
	topics, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, name)
	if err == nil && len(topics) > 0 {
		topic, err = topics[0], topics[0].Err
	}
	if err != nil && !refused(err) {
		return 0, false, err
	}
	for _, config := range topic.Configs {
		if limit, err := strconv.ParseInt(config.MaybeValue(), 10, 64); err == nil && config.Key == limitKey {
			return limit, false, nil
		}
	}
	return defaultLimit, true, nil
}

// refused reports whether Kafka gave an answer that waiting will not change.
func refused(err error) bool {
	answer, ok := errors.AsType[*kerr.Error](err)
	return ok && !answer.Retriable
}

// outage tells the user about a wait: at its start, now and then, and at its end.
type outage struct {
	log         *slog.Logger
	since, told time.Time
}

func (o *outage) note(reason error) {
	const reminder = 30 * time.Second
	if o.since.IsZero() {
		o.since = time.Now()
	} else if time.Since(o.told) < reminder {
		return
	}
	o.told = time.Now()
	o.log.Warn("waiting for Kafka", "reason", reason)
}

func (o *outage) end() {
	if !o.since.IsZero() {
		o.log.Info("Kafka answers again", "after", time.Since(o.since).Round(time.Second))
		o.since = time.Time{}
	}
}
