package main

import (
	"context"
	"log/slog"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/console"
	"chunkline/cmd/internal/render"
	"chunkline/coordinator/api"
)

type filesCmd struct {
	Path string `arg:"" optional:"" help:"Show this path, with its missing chunks and its history."`

	queryFlags
	// The filters are not named as in the API, since CHUNKLINE_PREFIX and
	// CHUNKLINE_SOURCE, set for a sender, would then hide files here.
	State string `default:"" enum:",receiving,merging,published,superseded,failed" placeholder:"STATE" help:"Only paths whose newest generation is receiving, merging, published, superseded or failed."`
	Under string `placeholder:"PREFIX" help:"Only paths that begin with this."`
	From  string `placeholder:"SOURCE" help:"Only paths from this sender."`
	Limit int    `default:"1000" placeholder:"N" help:"The most paths to list; 0 for all (default: ${default})."`
}

func (c *filesCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *console.Console) error {
	if c.Limit < 0 {
		return config.Usagef("--limit: is negative")
	}
	if c.Path != "" {
		file, err := client.File(ctx, c.Path)
		if err != nil {
			return err
		}
		return render.Print(out.Stdout, c.JSON, file, render.File)
	}
	page, err := admin.ListFiles(ctx, client, api.Query{State: api.State(c.State), Prefix: c.Under, Source: c.From}, c.Limit)
	if err != nil {
		return err
	}
	err = render.Print(out.Stdout, c.JSON, page, render.Files)
	if page.Next != "" && !c.JSON {
		log.Info("there are more paths; --limit 0 lists them all")
	}
	return err
}
