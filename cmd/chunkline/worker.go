package main

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/kafka"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator/api"
	"chunkline/source/delivered"
	"chunkline/worker"
)

// workerOverhead is what a worker's heap may take beyond --memory.
const workerOverhead = 64 << 20

type workerCmd struct {
	Dest string `required:"" placeholder:"URL" help:"Where files are published: s3://BUCKET[/PREFIX], az://CONTAINER[/PREFIX], or file:///DIR for a directory that all workers share."`
	memberFlags
	coordinatorFlags
}

// memberFlags are the settings of a worker that is one of several. The doctor takes them too.
type memberFlags struct {
	Staging string `placeholder:"URL" help:"Where chunks are staged until their merge: s3://BUCKET/PREFIX, az://CONTAINER/PREFIX, or file:///DIR on a mount that all workers share (default: under .chunkline/ in the destination)."`
	Group   string `default:"chunkline" placeholder:"NAME" help:"Kafka consumer group (default: ${default})."`
	workerFlags
	healthFlags
}

func (f *memberFlags) config(dest string, client *api.Client, log *slog.Logger) (worker.Config, error) {
	if f.Group == "" {
		return worker.Config{}, config.Usagef("--group: is empty")
	}
	cfg, err := f.workerFlags.config(dest, f.Staging, log)
	cfg.Group, cfg.Coordinators = f.Group, client
	return cfg, err
}

func (c *workerCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, listed config.Executors) error {
	c.listed = listed
	defer onHangup(ctx, func(context.Context) {
		log.Warn("a worker reloads no settings, since all workers must agree on them; use chunkline pipeline set, and restart the workers")
	})()
	cfg, err := c.config(c.Dest, client, log)
	if err != nil {
		return err
	}
	w, err := worker.New(cfg)
	if err != nil {
		return config.UsageError{Err: err}
	}
	limitMemory(c.Memory + workerOverhead)
	collectSeldom()
	return output.Serve(c.Listen, w.Problems, []prometheus.Collector{w.Metrics()}, func() error {
		defer w.Announce(ctx)()
		waiting := func(err error) { w.NoteWait("Kafka", err) }
		waiting(nil)
		if err := kafka.RequireReporting(ctx, cfg.Kafka, log, waiting, c.permissions(c.Group)...); err != nil && ctx.Err() == nil {
			return err
		}
		if _, dir, err := config.ParseReceiveDest(c.Dest); err == nil && dir != "" {
			defer delivered.KeepMarked(ctx, dir, cfg.Kafka, cfg.Topics, log)()
		}
		return w.Run(ctx)
	})
}

// healthFlags is for the commands that serve nothing but their health and metrics.
type healthFlags struct {
	Listen string `placeholder:"HOST:PORT" help:"Address for /healthz, /readyz and /metrics (default: off)."`
}
