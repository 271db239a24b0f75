package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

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
	Group string `default:"chunkline" placeholder:"NAME" help:"The workers' or the receiver's consumer group (default: ${default})."`
	Limit int    `default:"1000" placeholder:"N" help:"How many of the newest to list; 0 for all (default: ${default})."`
	JSON  bool   `help:"Print JSON, with an entry for each record."`
}

func (c *listDeadLettersCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console) error {
	if c.Limit < 0 {
		return config.Usagef("--limit: is negative")
	}
	list, err := c.topic(c.Group, log).List(ctx, c.Limit, !c.JSON)
	if err != nil {
		return err
	}
	return output.Print(out.Stdout, c.JSON, list, output.DeadLetters)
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
