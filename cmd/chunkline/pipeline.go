package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"chunkline/coordinator/api"
	"chunkline/storage"
)

var errNoPipeline = errors.New("there is no pipeline yet: the first worker to join sets it")

type pipelineCmd struct {
	Show showPipelineCmd `cmd:"" help:"Show the pipeline."`
	Set  setPipelineCmd  `cmd:"" help:"Change the pipeline. Workers that then disagree with it stop."`
}

type showPipelineCmd struct{ queryFlags }

func (c *showPipelineCmd) Run(ctx context.Context, terminal *console) error {
	status, err := c.status(ctx)
	if err != nil {
		return err
	}
	if status.Pipeline == nil {
		return errNoPipeline
	}
	return c.printPipeline(terminal.stdout, *status.Pipeline)
}

func (f *queryFlags) printPipeline(w io.Writer, p api.Pipeline) error {
	if f.JSON {
		return printJSON(w, p)
	}
	t := newTable(w)
	t.field("Topics", strings.Join(p.Topics, ","))
	t.field("Events topic", p.EventsTopic)
	t.field("Group", p.Group)
	t.field("Destination", p.Dest)
	t.field("Staging", p.Staging)
	t.field("Guarantee", p.Guarantee)
	t.field("Executors", cmp.Or(strings.Join(p.Executors, ","), "none"))
	return t.Flush()
}

// setPipelineCmd names its flags as a worker does, so that it takes the
// top-level keys of a worker's new configuration file.
type setPipelineCmd struct {
	queryFlags
	Dest        string `placeholder:"URL" help:"Where files are published: s3://BUCKET[/PREFIX], or file:///DIR for a directory that all workers share."`
	Staging     string `placeholder:"s3://BUCKET/PREFIX" help:"Where chunks wait; if it is at its default, it follows an S3 destination."`
	Guarantee   string `default:"" enum:",exactly-once,at-least-once,at-most-once" placeholder:"NAME" help:"One of exactly-once, at-least-once and at-most-once."`
	Topic       list   `placeholder:"NAME,..." help:"Topics to read."`
	EventsTopic string `placeholder:"NAME" help:"Topic for events."`
	Group       string `placeholder:"NAME" help:"Consumer group."`
	Executors   list   `placeholder:"NAME,..." help:"The executors that workers have: exec, webhook, both with a comma between, or none."`

	NewDirectory bool `help:"The destination directory was replaced on purpose: accept the one that the next worker sees."`
}

func (c *setPipelineCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	change := api.Pipeline{
		Topics: c.Topic, EventsTopic: c.EventsTopic, Group: c.Group, Dest: c.Dest, Staging: c.Staging,
		Guarantee: c.Guarantee, Executors: c.Executors, NewDirectory: c.NewDirectory,
	}
	if reflect.ValueOf(change).IsZero() {
		return usagef("name something to change (see chunkline pipeline set --help)")
	}
	if slices.Equal(c.Executors, list{"none"}) {
		change.Executors = []string{}
	}
	if c.Dest != "" {
		_, directory, err := parseDest(c.Dest)
		if err != nil {
			return err
		}
		if directory != nil {
			change.Dest = directory.String() // as workers spell it
		}
	}
	if _, err := storage.ParseLocation(c.Staging); c.Staging != "" && err != nil {
		return usagef("--staging: %w", err)
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	pipeline, err := client.SetPipeline(ctx, change)
	if err != nil {
		return err
	}
	log.Info("the pipeline is changed; start the workers with these settings")
	return c.printPipeline(terminal.stdout, pipeline)
}
