package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/source/sent"
)

type sentCmd struct {
	Dir string `arg:"" optional:"" help:"A watched directory, to list only what its watcher has sent."`

	Topic    string       `default:"chunkline" placeholder:"NAME" help:"Topic that the files were sent to (default: ${default})."`
	StateDir string       `type:"path" placeholder:"DIR" help:"The sender's --state-dir (default: all journals under the user's state directory)."`
	Since    config.Since `placeholder:"TIME" help:"Only files sent since then: a duration such as 24h or 7d, 2026-03-17, '2026-03-17 14:30' in local time, or RFC 3339."`
	Missing  bool         `help:"Only files that a site is not known to have."`
	JSON     bool         `help:"Print JSON."`
}

func (c *sentCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console) error {
	dirs, err := c.stateDirs()
	if err != nil {
		return err
	}
	report := output.NewSentReport(out.Stdout, c.JSON)
	err = sent.Each(ctx, dirs, c.Topic, func(f sent.File) error {
		if f.Time.Before(c.Since.Time) || c.Missing && !f.Missing {
			return nil
		}
		return report.Add(f)
	})
	if errors.Is(err, sent.ErrNoJournal) {
		return fmt.Errorf("there is %w in %s; run this as the sender's user, with its --state-dir and --topic", err, dirs[0])
	}
	if err = cmp.Or(err, report.End(err == nil)); err == nil && !c.JSON {
		log.Info("listed", "files", report.Files, "missing", report.Missing)
	}
	return err
}

// stateDirs returns where to look for journals. The first is the one to name if there is none.
func (c *sentCmd) stateDirs() ([]string, error) {
	if c.StateDir != "" {
		return []string{c.StateDir}, nil
	}
	base, err := config.DefaultStateDir("")
	if err != nil {
		return nil, config.Usagef("--state-dir: is required, since %w", err)
	}
	if c.Dir != "" {
		name, err := watchStateName(c.Topic, c.Dir)
		return []string{filepath.Join(base, name)}, err
	}
	dirs := []string{base}
	entries, err := os.ReadDir(base)
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(base, entry.Name()))
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	return dirs, err
}
