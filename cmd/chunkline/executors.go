package main

import (
	"context"
	"fmt"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type executorsCmd struct {
	List  listRunsCmd  `cmd:"" default:"withargs" help:"List the oldest failing runs, each with its last error."`
	Retry retryRunsCmd `cmd:"" help:"Run failing executors again now."`
	Drop  dropRunsCmd  `cmd:"" help:"Drop failing runs, so that they are not retried."`
}

type listRunsCmd struct{ queryFlags }

func (c *listRunsCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	status, err := admin.Status(ctx, client)
	if err != nil {
		return err
	}
	return output.Print(out.Stdout, c.JSON, status.Runs, output.Runs)
}

type runFlags struct {
	EventID string `arg:"" optional:"" help:"The event whose runs are meant."`

	queryFlags
	All bool `help:"Every failing run."`
}

type (
	retryRunsCmd struct{ runFlags }
	dropRunsCmd  struct{ runFlags }
)

func (c *retryRunsCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	return c.apply(ctx, client, out, api.Retry, "retrying")
}

func (c *dropRunsCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	return c.apply(ctx, client, out, api.Drop, "dropped")
}

func (f *runFlags) apply(ctx context.Context, client *api.Client, out *output.Console, action api.Action, done string) error {
	if f.All == (f.EventID != "") {
		return config.Usagef("give either an event's id or --all")
	}
	result, err := client.Intervene(ctx, api.Intervention{Action: action, EventID: f.EventID, All: f.All})
	switch {
	case err != nil:
		return err
	case result.Runs == 0 && !f.All:
		return fmt.Errorf("event %s has no failing run", f.EventID)
	case f.JSON:
		return output.JSON(out.Stdout, result)
	}
	out.Printf("%s %s", done, output.Count(result.Runs, "run"))
	return nil
}
