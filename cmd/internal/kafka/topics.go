package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	shared "chunkline/source/kafka"
	"chunkline/source/retry"
	"chunkline/source/roster"
	"chunkline/source/sites"
)

const (
	firstWarning    = time.Second // how long to wait for Kafka before logging it
	warningInterval = 30 * time.Second
)

// Require creates those of the topics that are missing, and returns once all
// of them exist. It waits for an unreachable broker until ctx
// ends, and fails with a *Problem if the connection or a permission is refused.
func Require(ctx context.Context, opts []kgo.Opt, log *slog.Logger, permissions ...Permission) error {
	return RequireReporting(ctx, opts, log, func(error) {}, permissions...)
}

// RequireReporting is Require for a caller that shows why it waits. It calls waiting after each failed attempt.
func RequireReporting(ctx context.Context, opts []kgo.Opt, log *slog.Logger, waiting func(error), permissions ...Permission) error {
	client, err := kgo.NewClient(append(slices.Clip(opts), kgo.RequestRetries(0), kgo.DisableClientMetrics())...)
	if err != nil {
		return fmt.Errorf("connect to Kafka: %w", err)
	}
	defer client.Close()
	if len(permissions) > 1 && allGranted(ctx, client, permissions) {
		return nil
	}
	for _, permission := range permissions {
		if err := await(ctx, client, log, waiting, permission); err != nil {
			return err
		}
	}
	return nil
}

// allGranted checks the permissions in parallel, so that they share the round trips to a distant broker.
func allGranted(ctx context.Context, client *kgo.Client, permissions []Permission) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	checks, ctx := errgroup.WithContext(ctx)
	for _, permission := range permissions {
		checks.Go(func() error { return permission.Check(ctx, client) })
	}
	return checks.Wait() == nil
}

// await retries until the permission is confirmed or refused, or ctx ends.
func await(ctx context.Context, client *kgo.Client, log *slog.Logger, waiting func(error), permission Permission) error {
	nextWarning := time.Now().Add(firstWarning)
	err := retry.Policy{Initial: 50 * time.Millisecond, Max: 2 * time.Second}.Do(ctx, func() error {
		err := ensure(ctx, client, log, permission)
		if err == nil {
			return nil
		}
		problem := Explain(ctx, client, err)
		switch {
		case ctx.Err() != nil:
			return err
		case problem.Permanent:
			return backoff.Permanent(problem)
		}
		if waiting(problem); time.Now().After(nextWarning) {
			log.Warn("waiting for Kafka", permission.kind(), permission.Name, "reason", problem)
			nextWarning = time.Now().Add(warningInterval)
		}
		return err
	})
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// ensure makes one attempt to check a permission, and creates the topic if it is missing.
func ensure(ctx context.Context, client *kgo.Client, log *slog.Logger, permission Permission) error {
	if err := permission.Check(ctx, client); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	reply, createErr := shared.CreateTopic(ctx, client, log, permission.Name, partitions, nil)
	// Even a refusal does not matter if another process has just made the topic.
	err := permission.Check(ctx, client)
	switch {
	case !errors.Is(err, kerr.UnknownTopicOrPartition), createErr == nil, errors.Is(createErr, kerr.TopicAlreadyExists):
		return err
	case reply.ErrMessage != "":
		createErr = fmt.Errorf("%w %s", createErr, reply.ErrMessage)
	}
	return &Problem{
		Cause: fmt.Errorf("topic %q does not exist and could not be created (%w)", permission.Name, createErr),
		Fix:   Advice(permission.Name), Permanent: shared.IsFatal(createErr),
	}
}

const partitions = 12

// Advice says how to create a topic.
func Advice(name string) string {
	if chunkTopic, isRoster := strings.CutSuffix(name, roster.Topic("")); isRoster {
		return sites.Advice(chunkTopic)
	}
	return fmt.Sprintf("create it with: kafka-topics.sh --bootstrap-server HOST:PORT --create --topic %s --partitions %d"+
		", and on three brokers or more with --replication-factor 3 --config min.insync.replicas=2", name, partitions)
}
