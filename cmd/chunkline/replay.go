package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type replayCmd struct {
	Path string `arg:"" optional:"" help:"The path to replay, or a held marker to release."`

	queryFlags
	Prefix string `placeholder:"PREFIX" help:"Replay every path that begins with this."`
	Failed bool   `help:"Replay every path whose newest generation has failed."`
	All    bool   `help:"Replay every path that the ledger remembers, which reads the whole destination back."`
}

func (c *replayCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console, line *kong.Context) error {
	if (c.Path != "" || config.OnCommandLine(line, "all")) && !config.OnCommandLine(line, "prefix") {
		c.Prefix = "" // one in the environment or the file may be a sender's
	}
	if many := c.Prefix != "" || c.Failed || c.All; many == (c.Path != "") {
		return config.Usagef("name either one path, or --prefix, --failed or --all")
	}
	if c.Prefix != "" && !config.OnCommandLine(line, "prefix") {
		log.Warn(`only paths with the prefix from the environment or the file are replayed; give --prefix "" for all`, "prefix", c.Prefix)
	}
	refused := 0
	all, err := admin.Replay(ctx, client, api.ReplayRequest{Path: c.Path, Prefix: c.Prefix, Failed: c.Failed}, func(p api.Replayed) {
		if p.Refusal != "" {
			refused++
			log.Error("not replayed", "path", p.Path, "reason", p.Refusal)
		} else if !c.JSON {
			out.Printf("replaying %s", p.Path)
		}
		if p.Warning != "" {
			log.Warn("the replay will not deliver this file", "path", p.Path, "reason", p.Warning)
		}
	})
	if err != nil {
		return err
	}
	if c.JSON {
		err = output.JSON(out.Stdout, all)
	}
	if refused > 0 {
		return fmt.Errorf("%d of %d paths cannot be replayed", refused, len(all.Paths))
	}
	if len(all.Paths) == 0 {
		log.Info("no path matches")
	}
	return err
}
