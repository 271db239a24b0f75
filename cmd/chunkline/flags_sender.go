package main

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/kafka"
	"chunkline/cmd/internal/output"
	"chunkline/source"
)

// senderOverhead is what a sender's heap may take beyond --memory.
const senderOverhead = 32 << 20

// senderFlags is what send and watch have in common.
type senderFlags struct {
	kafkaFlags
	Topic     string          `default:"chunkline" placeholder:"NAME" help:"Topic to produce to, created if it is missing (default: ${default})."`
	Prefix    string          `placeholder:"DIR" help:"Directory to put in front of every path; {host} stands for the host name, and {yyyy}, {mm}, {dd} and {hh} for a file's modification time in UTC, which it keeps while it merely grows."`
	Source    string          `placeholder:"NAME" help:"This sender's name (default: the host name)."`
	StateDir  string          `type:"path" placeholder:"DIR" help:"Where the journal is kept (default: under the user's state directory)."`
	Memory    config.ByteSize `default:"64MiB" placeholder:"SIZE" help:"Memory for chunks in flight (default: ${default})."`
	ChunkSize config.ByteSize `placeholder:"SIZE" help:"Bytes in a chunk, which must fit the topic's max.message.bytes and a quarter of --memory (default: what the topic allows, up to 8MiB and a sixteenth of --memory, and less over several connections)."`

	Include     config.Globs       `placeholder:"GLOB" help:"Take from a directory only the files that match; may be repeated."`
	Exclude     config.Globs       `placeholder:"GLOB" help:"Leave out the files and directories that match; may be repeated."`
	First       config.Globs       `placeholder:"GLOB" help:"Send the files that match ahead of all others, which pause meanwhile; may be repeated."`
	Last        config.Globs       `placeholder:"GLOB" help:"Send a file that matches, even a hidden one, only after every other file in its directory and below is published; may be repeated."`
	Delta       bool               `help:"Send only what differs from the file's last version, also if that had another name."`
	Mirror      bool               `help:"Keep each site's tree at --prefix equal to this directory: with its links, empty directories, hidden files and deletions."`
	MaxDelete   string             `placeholder:"N|PERCENT" help:"The most that one change of a mirror may delete, such as 100 or 25% (default: not everything, nor more than half if that is more than ten files)."`
	Replace     bool               `help:"Let a file replace a different one of its name, which the destination otherwise keeps beside it under --after or a dated --prefix, and for a log under --max-wait."`
	OnError     string             `default:"continue" enum:"continue,halt" placeholder:"ACTION" help:"What to do after a file that cannot be sent: continue or halt (default: ${default})."`
	DryRun      bool               `short:"n" help:"List what would be sent and end, without reaching Kafka."`
	Meta        config.Pairs       `placeholder:"KEY=VALUE" help:"Metadata for every file, passed on to its object and its events; may be repeated."`
	Compression string             `default:"auto" enum:"auto,none,lz4,zstd" placeholder:"CODEC" help:"One of auto, none, lz4 and zstd; auto leaves incompressible data alone (default: ${default})."`
	RateLimit   config.RateLimit   `placeholder:"SIZE/s" help:"The most bytes a second to write to Kafka, after compression; or a timetable in local time, such as '08:00,512k 18:00,off Sat-08:00,off' (default: no limit)."`
	Connections config.Connections `default:"auto" placeholder:"auto|N" help:"Connections that carry chunks to each broker; auto is one on a local network, and as many as fill a long link or one to a slow broker (default: ${default})."`

	senderKeyFlags

	EventsTopic string      `placeholder:"NAME" help:"Topic from which receipts are read (default: the topic's name with .events)."`
	ReplyTo     string      `placeholder:"NAME" help:"Topic for this sender's receipts alone, created if it is missing. It begins with the events topic's name and a dot, and may hold {host}."`
	WaitFor     config.List `placeholder:"GROUP,..." help:"Consumer groups whose pipelines must each publish a file or leave it out; all is every site on the roster, and any the first to answer (default: any, but --after waits for all)."`
	Trust       keyFile     `protects:"" placeholder:"FILE" help:"File that lists sites and their public keys. Only receipts that they have signed count, and --after waits for them all."`
}

// config returns the sender's settings. The default state directory is
// stateName within the user's.
func (f *senderFlags) config(log *slog.Logger, out *output.Console, stateName string) (source.Config, error) {
	if !f.DryRun {
		out.SurviveBrokenPipe(log)
	}
	// Write permission on the topic is checked once, along with the first other check, to save round trips.
	var writable atomic.Bool
	require := func(ctx context.Context, permissions ...kafka.Permission) error {
		if !writable.Load() {
			permissions = append(permissions, kafka.Write(f.Topic))
		}
		if err := kafka.Require(ctx, f.kafkaOptions(), log, permissions...); err != nil {
			return err
		}
		writable.Store(true)
		return nil
	}
	report := output.Sending{Console: out, Log: log, DryRun: f.DryRun}
	cfg := source.Config{
		Kafka: f.kafkaOptions(), Topic: f.Topic, StateDir: f.StateDir, Source: f.Source,
		Memory: int64(f.Memory), ChunkSize: int64(f.ChunkSize), Log: log,
		Include: f.Include, Exclude: f.Exclude, OnError: source.OnError(f.OnError), DryRun: f.DryRun,
		First: f.First, Last: f.Last, Delta: f.Delta, Replace: f.Replace, Mirror: f.Mirror, MaxDelete: f.MaxDelete,
		Compression: source.Compression(f.Compression), Timetable: f.RateLimit.Table(), Connections: int(f.Connections),
		Prepare:  func(ctx context.Context) error { return require(ctx) },
		OnResult: report.Sent,
	}
	cfg.Receipts = source.Receipts{
		EventsTopic: f.EventsTopic, WaitFor: f.WaitFor, Trust: string(f.Trust),
		PrepareTopic: func(ctx context.Context, topic string) error { return require(ctx, kafka.Read(topic)) },
		OnReceipt:    report.Answered,
	}
	// Package source would take these zero values as a request for its defaults.
	if f.Topic == "" {
		return cfg, config.Usagef("--topic: is empty")
	}
	if f.Memory == 0 {
		return cfg, config.Usagef("--memory: is 0")
	}
	var err error
	if cfg.Meta, err = f.Meta.Metadata(); err != nil {
		return cfg, config.Usagef("--meta: %w", err)
	}
	if cfg.Prefix, err = config.ExpandHost(f.Prefix, "{yyyy}", "{mm}", "{dd}", "{hh}"); err != nil {
		return cfg, config.Usagef("--prefix: %w", err)
	}
	if cfg.ReplyTo, err = config.ExpandHost(f.ReplyTo); err != nil {
		return cfg, config.Usagef("--reply-to: %w", err)
	}
	if err := f.readKeys(&cfg); err != nil {
		return cfg, err
	}
	if cfg.StateDir == "" {
		if cfg.StateDir, err = config.DefaultStateDir(stateName); err != nil {
			return cfg, config.Usagef("--state-dir: is required, since %w", err)
		}
	}
	limitMemory(f.Memory + senderOverhead)
	return cfg, nil
}

// senderError makes a bad setting a usage error.
func senderError(err error) error {
	if bad, ok := errors.AsType[*source.ConfigError](err); ok {
		return config.Usagef("--%s: %w", bad.Setting, bad.Err)
	}
	return err
}
