package main

import (
	"context"
	"log/slog"
	"time"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
)

// probeCmd is the health check of an image that has no shell and no curl.
type probeCmd struct {
	URL string `arg:"" name:"url" help:"A health endpoint, such as http://127.0.0.1:7400/readyz."`

	ProbeTimeout time.Duration `default:"5s" placeholder:"DURATION" help:"How long to wait for the answer (default: ${default})."`
	TLSCA        string        `name:"tls-ca" type:"path" placeholder:"FILE" help:"CA of the certificate of an https endpoint (default: the system's)."`
}

func (c *probeCmd) Run(ctx context.Context, log *slog.Logger) error {
	if c.ProbeTimeout <= 0 {
		return config.Usagef("--probe-timeout: %s is not above 0", c.ProbeTimeout)
	}
	trusted, err := api.LoadTLS(api.TLSFiles{CA: c.TLSCA}, log)
	if err != nil {
		return config.UsageError{Err: err}
	}
	return output.Probe(ctx, c.URL, trusted, c.ProbeTimeout)
}
