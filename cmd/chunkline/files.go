package main

import (
	"context"
	"log/slog"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type filesCmd struct {
	Path string `arg:"" optional:"" help:"Show this path, with its missing chunks and its history."`

	queryFlags
	// CHUNKLINE_PREFIX and CHUNKLINE_SOURCE, set for a sender, must not hide files here. So
	// Prefix counts only on the command line, and the other filters are not named as in the API.
	State  string       `default:"" enum:",receiving,merging,published,superseded,failed" placeholder:"STATE" help:"Only paths whose newest generation is receiving, merging, published, superseded or failed."`
	Under  string       `placeholder:"PREFIX" help:"Only paths that begin with this."`
	Prefix string       `placeholder:"PREFIX" help:"The same as --under; read from the command line only."`
	From   string       `placeholder:"SOURCE" help:"Only paths from this sender."`
	Since  config.Since `placeholder:"TIME" help:"Only paths that have changed since then: a duration such as 24h or 7d, 2026-03-17, '2026-03-17 14:30' in local time, or RFC 3339."`
	Limit  int          `default:"1000" placeholder:"N" help:"The most paths to list; 0 for all (default: ${default})."`
}

func (c *filesCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console, line *kong.Context) error {
	if config.OnCommandLine(line, "prefix") {
		if config.OnCommandLine(line, "under") {
			return config.Usagef("give either --prefix or --under")
		}
		c.Under = c.Prefix
	}
	if c.Limit < 0 {
		return config.Usagef("--limit: is negative")
	}
	if c.Path != "" {
		file, err := client.File(ctx, c.Path)
		if err != nil {
			return err
		}
		return output.Print(out.Stdout, c.JSON, file, output.File)
	}
	page, err := admin.ListFiles(ctx, client, api.Query{State: api.State(c.State), Prefix: c.Under, Source: c.From, Since: c.Since.Time}, c.Limit)
	if err != nil {
		return err
	}
	err = output.Print(out.Stdout, c.JSON, page, output.Files)
	if page.Next != "" && !c.JSON {
		log.Info("there are more paths; --limit 0 lists them all")
	}
	return err
}
