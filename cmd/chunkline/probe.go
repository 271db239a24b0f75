package main

import (
	"context"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/health"
)

// probeCmd is the health check of an image that has no shell and no curl.
type probeCmd struct {
	URL string `arg:"" name:"url" help:"A health endpoint, such as http://127.0.0.1:7400/readyz."`

	ProbeTimeout time.Duration `default:"5s" placeholder:"DURATION" help:"How long to wait for the answer (default: ${default})."`
}

func (c *probeCmd) Run(ctx context.Context) error {
	if c.ProbeTimeout <= 0 {
		return config.Usagef("--probe-timeout: %s is not above 0", c.ProbeTimeout)
	}
	return health.Probe(ctx, c.URL, c.ProbeTimeout)
}
