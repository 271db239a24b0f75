package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"chunkline/source"
)

type sendCmd struct {
	Paths []string `arg:"" name:"path" help:"Files, sent under their base names, and directories, whose files are sent under their relative names."`

	senderFlags
	Wait    bool          `help:"End only when every file is published, or is known not to be. --wait-for implies it."`
	Timeout time.Duration `placeholder:"DURATION" help:"How long sending and waiting may take together (default: no limit)."`
}

func (c *sendCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	cfg, err := c.config(log, terminal, "send")
	if err != nil {
		return err
	}
	limitMemory(c.Memory + senderOverhead)
	update, stop := terminal.showProgress()
	defer stop()
	cfg.OnProgress, cfg.Wait, cfg.Timeout = update, c.Wait || len(c.WaitFor) > 0, c.Timeout

	err = source.Send(ctx, cfg, c.Paths...)
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted; run the command again to resume")
	}
	return senderError(err)
}
