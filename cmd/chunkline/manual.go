package main

import (
	"os"
	"path/filepath"

	"github.com/alecthomas/kong"

	"chunkline/cmd/internal/usage"
)

type manualCmd struct {
	Dir string `arg:"" help:"Where to write them, such as /usr/local/share/man/man1; created if it is missing."`
}

func (c *manualCmd) Run(line *kong.Context) error {
	pages, err := usage.ManualPages(line.Model, programVersion())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	for name, text := range pages {
		if err := os.WriteFile(filepath.Join(c.Dir, name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
