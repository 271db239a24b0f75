package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"chunkline/coordinator/api"
)

// filesPage is the most that the API gives at once.
const filesPage = 1000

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

func (c *filesCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	client, err := c.client()
	switch {
	case err != nil:
		return err
	case c.Limit < 0:
		return usagef("--limit: is negative")
	case c.Path == "":
		return c.list(ctx, client, log, terminal.stdout)
	}
	file, err := client.File(ctx, c.Path)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(terminal.stdout, file)
	}
	return printFile(terminal.stdout, file)
}

func (c *filesCmd) list(ctx context.Context, client *api.Client, log *slog.Logger, w io.Writer) error {
	all := api.Page{Files: []api.Generation{}}
	for {
		query := api.Query{State: api.State(c.State), Prefix: c.Under, Source: c.From, After: all.Next, Limit: filesPage}
		if c.Limit > 0 {
			query.Limit = min(filesPage, c.Limit-len(all.Files))
		}
		page, err := client.Files(ctx, query)
		if err != nil {
			return err
		}
		all = api.Page{Files: append(all.Files, page.Files...), Next: page.Next}
		if all.Next == "" || len(all.Files) == c.Limit {
			break
		}
	}
	if c.JSON {
		return printJSON(w, all)
	}
	t := newTable(w)
	t.row("STATE", "SIZE", "CHUNKS", "UPDATED", "PATH")
	for _, g := range all.Files {
		t.row(string(g.State), showSize(g), showChunks(g), showTime(g.Updated), g.Path, g.Reason)
	}
	err := t.Flush()
	if all.Next != "" {
		log.Info("there are more paths; --limit 0 lists them all")
	}
	return err
}

func printFile(w io.Writer, f api.File) error {
	t := newTable(w)
	t.field("Path", f.Path)
	t.field("State", string(f.State))
	t.field("Reason", f.Reason)
	t.field("Generation", fmt.Sprintf("%s, created %s", f.ID, showTime(f.Created)))
	t.field("Size", showSize(f.Generation))
	t.field("Chunks", showChunks(f.Generation))
	t.field("Missing", showRanges(f.Chunks.Missing))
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
	if len(f.History) > 0 {
		t.section("EARLIER", "CREATED", "SIZE", "STATE")
	}
	for _, g := range f.History {
		t.row(g.ID, showTime(g.Created), showSize(g), string(g.State), g.Reason)
	}
	return t.Flush()
}

func showSize(g api.Generation) string {
	if g.Size == nil {
		return "?"
	}
	return byteSize(*g.Size).String()
}

func showChunks(g api.Generation) string {
	if g.Chunks.Total == nil {
		return fmt.Sprintf("%d/?", g.Chunks.Received)
	}
	return fmt.Sprintf("%d/%d", g.Chunks.Received, *g.Chunks.Total)
}

func showRanges(ranges []api.Range) string {
	var runs []string
	for _, r := range ranges {
		if r[0] == r[1] {
			runs = append(runs, fmt.Sprint(r[0]))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", r[0], r[1]))
		}
	}
	return strings.Join(runs, ", ")
}
