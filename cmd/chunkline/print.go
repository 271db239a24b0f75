package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"chunkline/cmd/internal/text"
	"chunkline/coordinator/api"
)

type printable interface {
	api.Status | api.Page | api.File | api.ReplayPage | api.Runs | api.Intervened | api.Pipeline | api.Cluster | api.Restored | doctorReport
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
