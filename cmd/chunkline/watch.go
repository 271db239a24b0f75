package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"chunkline/source"
)

type watchCmd struct {
	Dir string `arg:"" help:"Directory whose files are sent under their relative names."`

	senderFlags
	healthFlags
	MinAge time.Duration `default:"5s" placeholder:"DURATION" help:"How long a file must be seen unchanged before it is sent (default: ${default})."`
}

func (c *watchCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return fmt.Errorf("watch %s: %w", c.Dir, err)
	}
	// Each directory and topic has a state directory of its own by default, so
	// that one user can run several watchers.
	digest := sha256.Sum256([]byte(c.Topic + ":" + dir))
	cfg, err := c.config(log, terminal, fmt.Sprintf("watch-%x", digest[:8]))
	if err != nil {
		return err
	}
	limitMemory(c.Memory + senderOverhead)
	problems, metrics := observeSender(&cfg)
	return c.withHealth(problems, metrics, func() error {
		return senderError(source.Watch(ctx, source.WatchConfig{Config: cfg, MinAge: c.MinAge}, c.Dir))
	})
}
