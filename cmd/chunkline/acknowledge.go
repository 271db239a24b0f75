package main

import (
	"context"

	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

type acknowledgeCmd struct {
	Gaps   acknowledgeGapsCmd   `cmd:"" help:"Accept that the files of the gaps so far may be missing. Senders still resend what they owe."`
	Sender acknowledgeSenderCmd `cmd:"" help:"Forget a silent sender that is gone for good."`
	Worker acknowledgeWorkerCmd `cmd:"" help:"Forget a worker that is gone and will not be replaced."`
}

type acknowledgeGapsCmd struct{ queryFlags }

func (c *acknowledgeGapsCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	done, err := client.Acknowledge(ctx, api.AcknowledgeRequest{Gaps: true})
	switch {
	case err != nil:
		return err
	case c.JSON:
		return output.JSON(out.Stdout, done)
	case done.Gaps == 0:
		out.Printf("no gap is open")
	default:
		out.Printf("acknowledged the open gaps: %d", done.Gaps)
	}
	return nil
}

type acknowledgeSenderCmd struct {
	Name string `arg:"" help:"The sender's name, as the status shows it."`

	targetFlags
}

func (c *acknowledgeSenderCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	_, err := client.Acknowledge(ctx, api.AcknowledgeRequest{Sender: &c.Name})
	if err == nil {
		out.Printf("forgot the silent sender %s", c.Name)
	}
	return err
}

type acknowledgeWorkerCmd struct {
	ID string `arg:"" help:"The worker's id, as the status shows it."`

	targetFlags
}

func (c *acknowledgeWorkerCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	_, err := client.Acknowledge(ctx, api.AcknowledgeRequest{Worker: c.ID})
	if err == nil {
		out.Printf("forgot the worker %s", c.ID)
	}
	return err
}
