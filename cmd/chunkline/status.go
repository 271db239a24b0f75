package main

import (
	"context"
	"errors"

	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type statusCmd struct{ queryFlags }

func (c *statusCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	status, err := admin.Status(ctx, client)
	if status.Nodes == nil {
		return err
	}
	return errors.Join(output.Print(out.Stdout, c.JSON, status, output.Status), err)
}
