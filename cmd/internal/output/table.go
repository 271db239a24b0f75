package output

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/doctor"
	"chunkline/cmd/internal/versions"
	"chunkline/coordinator/api"
)

type printable interface {
	api.Status | api.Page | api.File | api.Generation | api.ReplayPage | api.Runs | api.Intervened | api.Acknowledged | api.Pipeline | api.Cluster | api.Restored |
		doctor.Report | admin.DeadLetters | admin.Retried | admin.Sites | versions.History | versions.Got
}

// Print writes value as JSON if asJSON is set, and else as the table that layout fills.
func Print[T printable](w io.Writer, asJSON bool, value T, layout func(Table, T)) error {
	if asJSON {
		return JSON(w, value)
	}
	t := Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	layout(t, value)
	return t.Flush()
}

// JSON writes value as indented JSON.
func JSON[T printable](w io.Writer, value T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, safeJSON(text.String()))
	return err
}

// Table prints aligned columns. Every cell is made safe for a terminal.
type Table struct{ *tabwriter.Writer }

func (t Table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		cells[i] = Safe(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// section begins a block with columns of its own, unless the block will have no rows.
func (t Table) section(rows int, headings ...string) {
	if rows > 0 {
		t.row()
		t.row(headings...)
	}
}

// field prints a name and its value, if it has one.
func (t Table) field(name, value string) {
	if value != "" {
		t.row(name, value)
	}
}

// Cluster lays out the members of the coordinator cluster.
func Cluster(t Table, c api.Cluster) {
	t.field("Cluster", cmp.Or(c.ID, "none"))
	t.field("Ledger", ledgerFormat(c.Format))
	t.section(len(c.Members), "NODE", "ADDRESS", "STATE", "SUPPORTS", "LOG")
	for _, m := range c.Members {
		t.row(m.ID, m.Address, m.State, ledgerFormat(m.MaxFormat), cmp.Or(m.Problem, fmt.Sprint(m.LastIndex)))
	}
}

func ledgerFormat(format uint32) string {
	if format == 0 {
		return "unknown"
	}
	return fmt.Sprint("format ", format)
}

// Pipeline lays out the settings that all workers share.
func Pipeline(t Table, p api.Pipeline) {
	t.field("Topics", strings.Join(p.Topics, ","))
	t.field("Events topic", p.EventsTopic)
	t.field("Group", p.Group)
	t.field("Destination", p.Dest)
	t.field("Staging", p.Staging)
	t.field("Guarantee", p.Guarantee)
	if p.Filter != nil {
		t.field("Filter", p.Filter.String())
	}
	t.field("Signatures", p.Signatures)
	t.field("Executors", cmp.Or(strings.Join(p.Executors, ","), "none"))
}

// Doctor lays out the doctor's findings, each with its fix.
func Doctor(t Table, r doctor.Report) {
	t.row("STATUS", "CHECK", "OF", "FINDING")
	for _, f := range r.Findings {
		t.row(string(f.Status), f.Check, f.Subject, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(t, "\t\t\tto mend: %s\n", Safe(f.Fix))
		}
	}
}

// Restored summarises a ledger that was restored or recovered.
func Restored(r api.Restored) string {
	f := r.Files
	return fmt.Sprintf("%d published, %d unfinished and %d failed files, in epoch %s", f.Published, f.Receiving+f.Merging, f.Failed, r.Epoch)
}

// Files lays out a list of paths, each with its newest generation.
func Files(t Table, page api.Page) {
	t.row("STATE", "SIZE", "CHUNKS", "UPDATED", "PATH")
	for _, g := range page.Files {
		t.row(string(api.ShownState(g)), fileSize(g), chunkCount(g), localTime(g.Updated), g.Path, g.Reason)
	}
}

// File lays out one path in detail, with its history.
func File(t Table, f api.File) {
	t.field("Path", f.Path)
	t.field("State", string(api.ShownState(f.Generation)))
	t.field("Reason", f.Reason)
	t.field("Generation", fmt.Sprintf("%s, created %s", f.ID, localTime(f.Created)))
	t.field("Size", fileSize(f.Generation))
	t.field("Chunks", chunkCount(f.Generation))
	t.field("Missing", api.SetOf(f.Chunks.Missing).List())
	t.field("CRC-64", f.CRC64)
	t.field("SHA-256", f.SHA256)
	t.field("Source", f.Source)
	for _, name := range slices.Sorted(maps.Keys(f.Meta)) {
		t.field("Meta", name+"="+f.Meta[name])
	}
	t.field("Worker", f.Worker)
	if p := f.Published; p != nil {
		t.field("Published", fmt.Sprintf("%s at %s", p.ID, p.URL))
	}
	t.section(len(f.History), "EARLIER", "CREATED", "SIZE", "STATE")
	for _, g := range f.History {
		t.row(g.ID, localTime(g.Created), fileSize(g), string(api.ShownState(g)), g.Reason)
	}
}

// Cancelled says what has become of a generation that an operator has cancelled.
func Cancelled(t Table, g api.Generation) {
	if g.State == api.Failed {
		t.row(fmt.Sprintf("cancelled %s (generation %s)", g.Path, g.ID))
	} else {
		t.row(fmt.Sprintf("cancelling %s (generation %s): it ends when the lease of worker %s does", g.Path, g.ID, g.Worker))
	}
}

func fileSize(g api.Generation) string {
	if g.Size == nil {
		return "?"
	}
	return config.ByteSize(*g.Size).String()
}

func amount(a api.Amount) string {
	return fmt.Sprintf("%d (%s)", a.Files, config.ByteSize(a.Bytes))
}

func chunkCount(g api.Generation) string {
	if g.Chunks.Total == nil {
		return fmt.Sprintf("%d/?", g.Chunks.Received)
	}
	return fmt.Sprintf("%d/%d", g.Chunks.Received, *g.Chunks.Total)
}
