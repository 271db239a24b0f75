package main

import (
	"context"
	"errors"
	"log/slog"

	"chunkline/coordinator/api"
)

// coordinatorFlags says how to reach the coordinators. Commands embed it.
type coordinatorFlags struct {
	Coordinators list `default:"http://localhost:7400" placeholder:"URL,..." help:"Coordinators to call; any one will do (default: ${default})."`
	accessFlags
}

func (f *coordinatorFlags) client() (*api.Client, error) {
	return f.loggingClient(slog.New(slog.DiscardHandler))
}

// loggingClient is for a process that lives to see its certificates change.
func (f *coordinatorFlags) loggingClient(log *slog.Logger) (*api.Client, error) {
	credentials, err := f.credentials(log)
	if err != nil {
		return nil, err
	}
	client, err := credentials.NewClient(f.Coordinators)
	if err != nil {
		return nil, usagef("--coordinators: %w", err)
	}
	return client, nil
}

// status returns the status, unless there is no leader to vouch for it.
func (f *coordinatorFlags) status(ctx context.Context) (api.Status, error) {
	client, err := f.client()
	if err != nil {
		return api.Status{}, err
	}
	status, err := client.Status(ctx)
	if err == nil && status.Leader == "" {
		err = errors.New("the coordinators have no leader, so what they know may be out of date")
	}
	return status, err
}

// queryFlags is what the commands that ask the coordinators have in common.
type queryFlags struct {
	coordinatorFlags
	JSON bool `help:"Print JSON."`
}
