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
	"chunkline/source/roster"
)

type sitesCmd struct {
	List   listSitesCmd  `cmd:"" default:"withargs" help:"List the sites and senders of a topic, and fail if one is silent or has a problem."`
	Forget forgetSiteCmd `cmd:"" help:"Take a site off the roster, so that senders cease to wait for it."`
}

type rosterFlags struct {
	kafkaFlags
	Topic config.List `default:"chunkline" placeholder:"NAME,..." help:"The topics that carry the files (default: ${default})."`
}

func (f *rosterFlags) rosters(log *slog.Logger) admin.Rosters {
	return admin.Rosters{Kafka: f.kafkaOptions(), Topics: slices.Compact(slices.Sorted(slices.Values(f.Topic))), Log: log}
}

type listSitesCmd struct {
	rosterFlags
	JSON bool `help:"Print JSON."`
}

func (c *listSitesCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console) error {
	report, err := c.rosters(log).List(ctx)
	if err != nil {
		return err
	}
	if err := output.Print(out.Stdout, c.JSON, report, output.Sites); err != nil || report.OK {
		return err
	}
	if more := len(report.Problems) - 1; more > 0 {
		return fmt.Errorf("%s (and %d more)", report.Problems[0], more)
	}
	return fmt.Errorf("%s", report.Problems[0])
}

type forgetSiteCmd struct {
	Site string `arg:"" help:"The site's group or id."`
	rosterFlags
	Force bool `help:"Forget it even if it was heard in the last two minutes."`
}

func (c *forgetSiteCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console) error {
	forgotten, err := c.rosters(log).Forget(ctx, c.Site, c.Force)
	for _, e := range forgotten {
		out.Printf("forgot %s (id %s) in %s", cmp.Or(e.Group, "a site that was not listed"), e.Site, roster.Topic(e.Topic))
	}
	return err
}
