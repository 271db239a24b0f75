package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/text"
	"chunkline/coordinator/api"
)

type replayCmd struct {
	Path string `arg:"" optional:"" help:"The path to replay."`

	queryFlags
	Prefix string `placeholder:"PREFIX" help:"Replay every path that begins with this."`
	Failed bool   `help:"Replay every path whose newest generation has failed."`
	All    bool   `help:"Replay every path that the ledger remembers."`
}

func (c *replayCmd) Run(ctx context.Context, log *slog.Logger, terminal *console, line *kong.Context) error {
	if (c.Path != "" || onCommandLine(line, "all")) && !onCommandLine(line, "prefix") {
		c.Prefix = "" // one in the environment or the file may be a sender's
	}
	if many := c.Prefix != "" || c.Failed || c.All; many == (c.Path != "") {
		return usagef("name either one path, or --prefix, --failed or --all")
	}
	if c.Prefix != "" && !onCommandLine(line, "prefix") {
		log.Warn(`only paths with the prefix from the environment or the file are replayed; give --prefix "" for all`, "prefix", c.Prefix)
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	request := api.ReplayRequest{Path: c.Path, Prefix: c.Prefix, Failed: c.Failed}
	all, refused := api.ReplayPage{Paths: []api.Replayed{}}, 0
	for more := true; more; more = request.After != "" {
		page, err := client.Replay(ctx, request)
		if err != nil {
			return err
		}
		for _, p := range page.Paths {
			if p.Refusal != "" {
				refused++
				log.Error("not replayed", "path", p.Path, "reason", p.Refusal)
			} else if !c.JSON {
				terminal.result("replaying " + text.Safe(p.Path))
			}
		}
		all.Paths, request.After = append(all.Paths, page.Paths...), page.Next
	}
	if c.JSON {
		err = printJSON(terminal.stdout, all)
	}
	if refused > 0 {
		return fmt.Errorf("%d of %d paths cannot be replayed", refused, len(all.Paths))
	}
	if len(all.Paths) == 0 {
		log.Info("no path matches")
	}
	return err
}
