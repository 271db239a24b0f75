package main

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type pipelineCmd struct {
	Show showPipelineCmd `cmd:"" help:"Show the pipeline."`
	Set  setPipelineCmd  `cmd:"" help:"Change the pipeline. Workers that then disagree with it stop."`
}

type showPipelineCmd struct{ queryFlags }

func (c *showPipelineCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	pipeline, err := admin.Pipeline(ctx, client)
	if err != nil {
		return err
	}
	return output.Print(out.Stdout, c.JSON, *pipeline, output.Pipeline)
}

// setPipelineCmd names its flags as a worker does, so that it takes the
// top-level keys of a worker's new configuration file.
type setPipelineCmd struct {
	queryFlags
	Dest        string      `placeholder:"URL" help:"Where files are published: s3://BUCKET[/PREFIX], az://CONTAINER[/PREFIX], or file:///DIR for a directory that all workers share."`
	Staging     string      `placeholder:"URL" help:"Where chunks are staged; if it is at its default, it follows the destination, except from a bucket to a directory."`
	Guarantee   string      `default:"" enum:",exactly-once,at-least-once,at-most-once" placeholder:"NAME" help:"One of exactly-once, at-least-once and at-most-once."`
	Topic       config.List `placeholder:"NAME,..." help:"Topics to consume."`
	EventsTopic string      `placeholder:"NAME" help:"Topic for events."`
	Group       string      `placeholder:"NAME" help:"Consumer group."`
	Signatures  string      `default:"" enum:",required,optional" placeholder:"POLICY" help:"Either required, for workers with --trust, or optional, for workers without it or with --trust-mode report."`
	Executors   config.List `placeholder:"NAME,..." help:"The executors that workers have: exec and webhook for those of the flags, the names of those in the --config file, or none."`

	filterFlags
	NoFilter bool `help:"Take every file again. Otherwise --include and --exclude together replace the whole filter."`

	NewDirectory bool `help:"The destination directory or bucket was replaced on purpose: accept the one that the next worker sees."`
}

func (c *setPipelineCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console) error {
	dest, destErr := config.StoreURL("dest", c.Dest)
	staging, stagingErr := config.StoreURL("staging", c.Staging)
	if err := cmp.Or(destErr, stagingErr); err != nil {
		return err
	}
	change := api.Pipeline{
		Topics: c.Topic, EventsTopic: c.EventsTopic, Group: c.Group, Dest: dest, Staging: staging,
		Guarantee: c.Guarantee, Executors: c.Executors, Signatures: c.Signatures, NewDirectory: c.NewDirectory,
	}
	if chosen, err := c.filter(); err != nil {
		return err
	} else if c.NoFilter && !chosen.Empty() {
		return config.Usagef("--no-filter: is given beside --include or --exclude")
	} else if c.NoFilter || !chosen.Empty() {
		change.Filter = &api.Globs{Include: c.Include, Exclude: c.Exclude}
	}
	if reflect.ValueOf(change).IsZero() {
		return config.Usagef("name something to change (see chunkline pipeline set --help)")
	}
	if slices.Equal(c.Executors, config.List{"none"}) {
		change.Executors = []string{}
	}
	pipeline, err := client.SetPipeline(ctx, change)
	if err != nil {
		return err
	}
	log.Info("the pipeline is changed; start the workers with these settings")
	return output.Print(out.Stdout, c.JSON, pipeline, output.Pipeline)
}
