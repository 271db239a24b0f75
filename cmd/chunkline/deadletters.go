package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type deadLettersCmd struct {
	List  listDeadLettersCmd  `cmd:"" default:"withargs" help:"List the records that a consumer group has set aside, and why."`
	Retry retryDeadLettersCmd `cmd:"" help:"Have the records read again that were refused for want of a key or a trust entry."`
}

// deadTopicFlags find the dead-letter topic as a worker does.
type deadTopicFlags struct {
	kafkaFlags
	Topic     config.List `default:"chunkline" placeholder:"NAME,..." help:"The workers' topics (default: ${default})."`
	DeadTopic string      `placeholder:"NAME" help:"Dead-letter topic (DLQ) to read (default: the first topic's name with .dead)."`
}

func (f *deadTopicFlags) topic(group string, log *slog.Logger) admin.DeadLetterTopic {
	return admin.DeadLetterTopic{Kafka: f.kafkaOptions(), Name: cmp.Or(f.DeadTopic, f.Topic[0]+".dead"), Group: group, Log: log}
}

type listDeadLettersCmd struct {
	deadTopicFlags
	targetFlags
	Group string `placeholder:"NAME" help:"The workers' or the receiver's consumer group (default: as the receiver or the coordinators say, or else chunkline)."`
	Limit int    `default:"1000" placeholder:"N" help:"How many of the newest to list; 0 for all (default: ${default})."`
	JSON  bool   `help:"Print JSON, with an entry for each record."`
}

func (c *listDeadLettersCmd) Run(ctx context.Context, line *kong.Context, log *slog.Logger, out *output.Console) error {
	if c.Limit < 0 {
		return config.Usagef("--limit: is negative")
	}
	if c.Group == "" {
		if err := c.findGroup(ctx, line, log); errors.As(err, new(config.UsageError)) || err != nil && config.OnCommandLine(line, "state-dir") {
			return err
		} else if err != nil {
			log.Info("taking the default group; name another with --group", "group", defaultGroup, "reason", err)
		}
	}
	list, err := c.topic(cmp.Or(c.Group, defaultGroup), log).List(ctx, c.Limit, !c.JSON)
	if err != nil {
		return err
	}
	return output.Print(out.Stdout, c.JSON, list, output.DeadLetters)
}

// defaultGroup is that of workers without --group.
const defaultGroup = "chunkline"

// findGroup takes the group from the receiver or the cluster, and also its topics unless others are named.
func (c *listDeadLettersCmd) findGroup(ctx context.Context, line *kong.Context, log *slog.Logger) error {
	local, err := c.receiver(ctx, line)
	if err != nil {
		return err
	}
	var pipeline *api.Pipeline
	client, err := c.ProvideClient(ctx, line, log)
	if err == nil {
		pipeline, err = admin.Pipeline(ctx, client)
	}
	switch {
	case err != nil && local != "": // a receiver that is stopped still has its group on disk
		if c.Group, _ = local.Group(); c.Group != "" {
			return nil
		}
	case err != nil:
	case !config.IsSet(line, "topic"):
		c.Group, c.Topic = pipeline.Group, pipeline.Topics
	case slices.Contains(pipeline.Topics, c.Topic[0]):
		c.Group = pipeline.Group
	default:
		return fmt.Errorf("the group %s does not read %s", pipeline.Group, c.Topic[0])
	}
	return err
}

type retryDeadLettersCmd struct {
	deadTopicFlags
	queryFlags
}

func (c *retryDeadLettersCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console) error {
	pipeline, err := admin.Pipeline(ctx, client)
	if err != nil {
		return err
	}
	if !slices.Contains(pipeline.Topics, c.Topic[0]) {
		c.Topic = pipeline.Topics
	}
	outcome, err := c.topic(pipeline.Group, log).Retry(ctx, client)
	if err != nil {
		return err
	}
	if err := output.Print(out.Stdout, c.JSON, outcome, output.Retried); err != nil {
		return err
	}
	if missed := outcome.Refused.Records + outcome.Gone.Records; missed > 0 {
		return fmt.Errorf("%d records were not delivered", missed)
	}
	return nil
}
