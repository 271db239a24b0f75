package main

import (
	"context"
	"fmt"

	"chunkline/coordinator/api"
)

type executorsCmd struct {
	List  listRunsCmd  `cmd:"" default:"withargs" help:"List the oldest failing runs, each with its last error."`
	Retry retryRunsCmd `cmd:"" help:"Run failing executors again now."`
	Drop  dropRunsCmd  `cmd:"" help:"Give failing runs up."`
}

type listRunsCmd struct{ queryFlags }

func (c *listRunsCmd) Run(ctx context.Context, terminal *console) error {
	status, err := c.status(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(terminal.stdout, status.Runs)
	}
	t := newTable(terminal.stdout)
	t.row(fmt.Sprintf("%d runs pending, %d of them failing", status.Runs.Pending, status.Runs.Failing))
	printRuns(t, status.Runs.Failures)
	return t.Flush()
}

func printRuns(t table, runs []api.Run) {
	if len(runs) > 0 {
		t.section("EVENT", "EXECUTOR", "ATTEMPTS", "PATH", "LAST ERROR")
	}
	for _, r := range runs {
		attempts := fmt.Sprint(r.Attempts)
		if r.Parked {
			attempts += ", parked"
		}
		t.row(r.EventID, r.Executor, attempts, r.Path, r.Error)
	}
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

func (c *retryRunsCmd) Run(ctx context.Context, terminal *console) error {
	return c.intervene(ctx, terminal, api.Retry, "retrying")
}

func (c *dropRunsCmd) Run(ctx context.Context, terminal *console) error {
	return c.intervene(ctx, terminal, api.Drop, "dropped")
}

func (f *runFlags) intervene(ctx context.Context, terminal *console, action api.Action, done string) error {
	if f.All == (f.EventID != "") {
		return usagef("give either an event's id or --all")
	}
	client, err := f.client()
	if err != nil {
		return err
	}
	result, err := client.Intervene(ctx, api.Intervention{Action: action, EventID: f.EventID, All: f.All})
	switch {
	case err != nil:
		return err
	case result.Runs == 0 && !f.All:
		return fmt.Errorf("event %s has no failing run", f.EventID)
	case f.JSON:
		return printJSON(terminal.stdout, result)
	}
	terminal.result(fmt.Sprintf("%s %d runs", done, result.Runs))
	return nil
}
