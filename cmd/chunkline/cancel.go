package main

import (
	"context"

	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type cancelCmd struct {
	Path string `arg:"" help:"The path whose unfinished generation is to fail."`

	queryFlags
}

func (c *cancelCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	generation, err := client.Cancel(ctx, c.Path)
	if err != nil {
		return err
	}
	return output.Print(out.Stdout, c.JSON, generation, output.Cancelled)
}
