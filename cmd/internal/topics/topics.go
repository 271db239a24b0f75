// Package topics makes sure that Kafka topics exist before they are used.
package topics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	partitions         = 12
	defaultReplication = -1

	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	patience     = time.Second // before the first word about waiting
	reminder     = 30 * time.Second
)

// Ensure creates those of the topics that are missing, and returns once every
// partition of each has a leader. It waits for an unreachable broker until ctx
// ends.
func Ensure(ctx context.Context, opts []kgo.Opt, log *slog.Logger, names ...string) error {
	client, err := kgo.NewClient(append(slices.Clip(opts), kgo.RequestRetries(0), kgo.DisableClientMetrics())...)
	if err != nil {
		return fmt.Errorf("connect to Kafka: %w", err)
	}
	defer client.Close()
	for _, name := range names {
		if err := await(ctx, client, log, name); err != nil {
			return err
		}
	}
	return nil
}

func await(ctx context.Context, client *kgo.Client, log *slog.Logger, name string) error {
	nextWord := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := ensure(ctx, client, log, name)
		switch {
		case err == nil || refused(err):
			return err
		case ctx.Err() == nil && time.Now().After(nextWord):
			log.Warn("waiting for Kafka", "topic", name, "reason", err)
			nextWord = time.Now().Add(reminder)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// ensure makes one attempt.
func ensure(ctx context.Context, client *kgo.Client, log *slog.Logger, name string) error {
	if err := check(ctx, client, name); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	reply, createErr := kadm.NewClient(client).CreateTopic(ctx, partitions, defaultReplication, nil, name)
	if createErr == nil {
		log.Info("created topic", "topic", name, "partitions", partitions)
	}
	// Even a refusal does not matter if another process has just made the topic.
	err := check(ctx, client, name)
	switch {
	case !errors.Is(err, kerr.UnknownTopicOrPartition), createErr == nil, errors.Is(createErr, kerr.TopicAlreadyExists):
		return err
	case reply.ErrMessage != "":
		createErr = fmt.Errorf("%w %s", createErr, reply.ErrMessage)
	}
	return fmt.Errorf("topic %q does not exist and could not be created (%w); %s", name, createErr, advice(name))
}

// check asks the broker itself, since the client's cache may be seconds old.
func check(ctx context.Context, client *kgo.Client, name string) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return fmt.Errorf("look up topic %q: %w", name, err)
	}
	if len(reply.Topics) != 1 {
		return fmt.Errorf("look up topic %q: the broker described %d topics", name, len(reply.Topics))
	}
	topic := reply.Topics[0]
	leaderless := func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }
	switch err := kerr.ErrorForCode(topic.ErrorCode); {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("this client may not use topic %q (%w); grant it access and, if the topic is missing, %s", name, err, advice(name))
	case err != nil:
		return fmt.Errorf("topic %q: %w", name, err)
	case len(topic.Partitions) == 0 || slices.ContainsFunc(topic.Partitions, leaderless):
		return fmt.Errorf("topic %q has a partition without a leader", name)
	}
	return nil
}

// refused reports whether Kafka gave an answer that waiting will not change.
func refused(err error) bool {
	answer, ok := errors.AsType[*kerr.Error](err)
	return ok && !answer.Retriable
}

func advice(name string) string {
	return fmt.Sprintf("create it with: kafka-topics.sh --bootstrap-server HOST:PORT --create --topic %s --partitions %d", name, partitions)
}
