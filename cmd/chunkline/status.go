package main

import (
	"context"
	"errors"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/console"
	"chunkline/cmd/internal/render"
	"chunkline/coordinator/api"
)

type statusCmd struct{ queryFlags }

func (c *statusCmd) Run(ctx context.Context, client *api.Client, out *console.Console) error {
	status, err := admin.Status(ctx, client)
	if status.Nodes == nil {
		return err
	}
	return errors.Join(render.Print(out.Stdout, c.JSON, status, render.Status), err)
}
