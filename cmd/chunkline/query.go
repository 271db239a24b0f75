package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"

	"chunkline/cmd/internal/text"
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
	JSON bool `help:"Print JSON, as the HTTP API gives it."`
}

type printable interface {
	api.Status | api.Page | api.File | api.ReplayPage | api.Runs | api.Intervened | api.Pipeline | api.Cluster | api.Restored
}

func printJSON[T printable](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// table prints aligned columns. Every cell is made safe for a terminal.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		cells[i] = text.Safe(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// section begins a block with columns of its own.
func (t table) section(headings ...string) {
	t.row()
	t.row(headings...)
}

// field prints a name and its value, if it has one.
func (t table) field(name, value string) {
	if value != "" {
		t.row(name, value)
	}
}
