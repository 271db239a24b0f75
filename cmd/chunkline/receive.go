package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/kafka"
	"chunkline/cmd/internal/output"
	"chunkline/cmd/internal/receiver"
	"chunkline/coordinator"
	"chunkline/source/delivered"
	"chunkline/source/filter"
	"chunkline/storage"
	directory "chunkline/storage/dir"
	"chunkline/worker"
)

type receiveCmd struct {
	Dest string `arg:"" help:"Where files are published: a directory, which a new receiver creates, s3://BUCKET[/PREFIX] or az://CONTAINER[/PREFIX]."`

	StateDir     string `type:"path" placeholder:"DIR" help:"Where the ledger and the group's name are kept (default: under the user's state directory)."`
	Group        string `placeholder:"NAME" help:"Kafka consumer group, by which senders name this receiver in --wait-for; no two receivers may share one (default: made at the first start, and kept)."`
	From         string `default:"earliest" enum:"earliest,now" placeholder:"WHERE" help:"Where a new receiver begins: earliest, for all that the topic retains, or now (default: ${default})."`
	Snapshots    string `type:"path" placeholder:"DIR" help:"Keep each mirror's last five trees as hard links in DIR/PREFIX, where the link current moves to the newest in one step. It must be on the destination's file system."`
	Guest        bool   `help:"Stay off the roster, as for a trial: senders neither wait for this receiver nor send it what it has missed."`
	NewDirectory bool   `help:"The destination directory or bucket was replaced on purpose: accept the one that is there now."`
	workerFlags

	Listen string `placeholder:"HOST:PORT" help:"Address for the status page, the HTTP API and /metrics (default: off)."`
	serverFlags
	ledgerFlags `set:"max_paths=50000"`
}

func (c *receiveCmd) Run(ctx context.Context, log *slog.Logger, out *output.Console, r *reloader, listed config.Executors) error {
	c.listed = listed
	filters, stop := reloads(ctx, r, func(fresh *cli) (filter.Filter, error) { return fresh.Receive.filter() }, "include", "exclude")
	defer stop()
	url, dir, err := config.ParseReceiveDest(c.Dest)
	if err != nil {
		return err
	}
	cfg := receiver.Config{StateDir: c.StateDir, Dir: dir, FromNow: c.From == "now", Listen: c.Listen, Filters: filters}
	if cfg.Worker, err = c.config(url, "", log); err != nil {
		return err
	}
	cfg.Worker.Group = c.Group
	cfg.Worker.Receiver = &worker.Receiver{
		NewDirectory: c.NewDirectory, Guest: c.Guest, OnEvent: receiver.Report(out, log),
	}
	if tree, isDir := cfg.Worker.Dest.(*directory.Directory); c.Snapshots != "" && !isDir {
		return config.Usagef("--snapshots: needs a directory as the destination")
	} else if c.Snapshots != "" {
		cfg.Worker.Receiver.Snapshots = func() (storage.Snapshots, error) { return tree.Snapshots(c.Snapshots) }
	}
	stopMarking := func() {}
	defer func() { stopMarking() }()
	cfg.PrepareKafka = func(ctx context.Context, group string, waiting func(error)) error {
		err := kafka.RequireReporting(ctx, c.kafkaOptions(), log, waiting, c.permissions(group)...)
		if err == nil && dir != "" {
			stopMarking() // of the run before a reload
			stopMarking = delivered.KeepMarked(ctx, dir, cfg.Worker.Kafka, cfg.Worker.Topics, log)
		}
		return err
	}
	cfg.Coordinator = coordinator.Config{Settings: c.settings(), Log: log}
	if cfg.Coordinator.Security, err = c.security(log); err != nil {
		return err
	}
	if err := c.settings().Check(); err != nil {
		return config.UsageError{Err: err}
	}
	if cfg.StateDir == "" {
		// Each destination and topic has a state directory of its own, so that one user can run several receivers.
		digest := sha256.Sum256([]byte(strings.Join(cfg.Worker.Topics, ",") + ":" + url))
		if cfg.StateDir, err = config.DefaultStateDir(fmt.Sprintf("receive-%x", digest[:8])); err != nil {
			return config.Usagef("--state-dir: is required, since %w", err)
		}
	}
	out.SurviveBrokenPipe(log)
	limitMemory(c.Memory + workerOverhead)
	collectSeldom()
	return receiver.Run(ctx, cfg)
}
