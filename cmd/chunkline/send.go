package main

import (
	"context"
	"errors"
	"log/slog"

	"chunkline/source"
)

type sendCmd struct {
	Paths []string `arg:"" name:"path" help:"Files, sent under their base names, and directories, whose files are sent under their relative names."`

	senderFlags
}

func (c *sendCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	cfg, err := c.config(log, terminal, "send")
	if err != nil {
		return err
	}
	limitMemory(c.Memory + senderOverhead)
	update, stop := terminal.showProgress()
	defer stop()
	cfg.OnProgress = update

	err = source.Send(ctx, cfg, c.Paths...)
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; run the command again to resume")
	}
	return senderError(err)
}
