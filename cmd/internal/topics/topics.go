// Package topics makes sure that Kafka can be reached, and that topics exist and
// may be used, before they are. Where not, it says how to mend that.
package topics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	patience     = time.Second // before the first word about waiting
	reminder     = 30 * time.Second
)

// Ensure is Require for topics that need only exist.
func Ensure(ctx context.Context, opts []kgo.Opt, log *slog.Logger, names ...string) error {
	var needs []Need
	for _, name := range names {
		needs = append(needs, Need{Name: name, operation: kmsg.ACLOperationDescribe})
	}
	return Require(ctx, opts, log, needs...)
}

// Require creates those of the topics that are missing, and returns once all
// of them exist. It waits for an unreachable broker until ctx
// ends, and fails with a *Problem if the connection or a need is refused.
func Require(ctx context.Context, opts []kgo.Opt, log *slog.Logger, needs ...Need) error {
	client, err := kgo.NewClient(append(slices.Clip(opts), kgo.RequestRetries(0), kgo.DisableClientMetrics())...)
	if err != nil {
		return fmt.Errorf("connect to Kafka: %w", err)
	}
	defer client.Close()
	if len(needs) > 1 && allMet(ctx, client, needs) {
		return nil
	}
	for _, need := range needs {
		if err := await(ctx, client, log, need); err != nil {
			return err
		}
	}
	return nil
}

// allMet checks the needs at once, so that they share the round trips to a distant broker.
func allMet(ctx context.Context, client *kgo.Client, needs []Need) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	checks, ctx := errgroup.WithContext(ctx)
	for _, need := range needs {
		checks.Go(func() error { return need.Check(ctx, client) })
	}
	return checks.Wait() == nil
}

func await(ctx context.Context, client *kgo.Client, log *slog.Logger, need Need) error {
	nextWord := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := ensure(ctx, client, log, need)
		if err == nil {
			return nil
		}
		switch problem := Explain(ctx, client, err); {
		case ctx.Err() != nil:
		case problem.Final:
			return problem
		case time.Now().After(nextWord):
			log.Warn("waiting for Kafka", need.kind(), need.Name, "reason", problem)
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
func ensure(ctx context.Context, client *kgo.Client, log *slog.Logger, need Need) error {
	if err := need.Check(ctx, client); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	reply, createErr := create(ctx, client, log, need.Name)
	// Even a refusal does not matter if another process has just made the topic.
	err := need.Check(ctx, client)
	switch {
	case !errors.Is(err, kerr.UnknownTopicOrPartition), createErr == nil, errors.Is(createErr, kerr.TopicAlreadyExists):
		return err
	case reply.ErrMessage != "":
		createErr = fmt.Errorf("%w %s", createErr, reply.ErrMessage)
	}
	return &Problem{
		Cause: fmt.Errorf("topic %q does not exist and could not be created (%w)", need.Name, createErr),
		Mend:  Advice(need.Name), Final: refused(createErr),
	}
}

// refused reports whether Kafka gave an answer that waiting will not change.
func refused(err error) bool {
	answer, ok := errors.AsType[*kerr.Error](err)
	return ok && !answer.Retriable
}
