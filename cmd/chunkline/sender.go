package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"

	"chunkline/cmd/internal/text"
	"chunkline/cmd/internal/topics"
	"chunkline/source"
)

// senderOverhead is what a sender's heap may take beyond --memory.
const senderOverhead = 32 << 20

// senderFlags is what send and watch have in common.
type senderFlags struct {
	kafkaFlags
	Topic     string   `default:"chunkline" placeholder:"NAME" help:"Topic to send to, created if it is missing (default: ${default})."`
	Prefix    string   `placeholder:"DIR" help:"Directory to put in front of every path; {host} stands for the host name."`
	Source    string   `placeholder:"NAME" help:"This sender's name (default: the host name)."`
	StateDir  string   `type:"path" placeholder:"DIR" help:"Where the journal is kept (default: under the user's state directory)."`
	Memory    byteSize `default:"64MiB" placeholder:"SIZE" help:"Memory for chunks on their way (default: ${default})."`
	ChunkSize byteSize `placeholder:"SIZE" help:"Bytes in a chunk (default: as many as the topic's limit allows)."`

	Include     globs           `placeholder:"GLOB" help:"Take from a directory only the files that match; may be repeated."`
	Exclude     globs           `placeholder:"GLOB" help:"Leave out the files and directories that match; may be repeated."`
	OnError     string          `default:"continue" enum:"continue,halt" placeholder:"ACTION" help:"What to do after a file that cannot be sent: continue or halt (default: ${default})."`
	DryRun      bool            `help:"List what would be sent and end, without reaching Kafka."`
	Meta        pairs           `placeholder:"KEY=VALUE" help:"Metadata for every file, passed on to its object and its events; may be repeated."`
	Compression string          `default:"auto" enum:"auto,none,lz4,zstd" placeholder:"CODEC" help:"One of auto, none, lz4 and zstd; auto leaves incompressible data alone (default: ${default})."`
	RateLimit   byteRate        `placeholder:"SIZE/s" help:"The most bytes a second to write to Kafka, after compression (default: no limit)."`
	Connections connectionCount `default:"auto" placeholder:"auto|N" help:"Connections that carry chunks to each broker; auto is one on a local network, and as many as fill a long link (default: ${default})."`

	EventsTopic string `placeholder:"NAME" help:"Topic from which receipts are read (default: the topic's name with .events)."`
	ReplyTo     string `placeholder:"NAME" help:"Topic for this sender's receipts alone, created if it is missing. It begins with the events topic's name and a dot, and may hold {host}."`
	WaitFor     list   `placeholder:"GROUP,..." help:"Pipelines that must all publish a file (default: the first to answer)."`
}

// config returns the sender's settings. The default state directory is
// stateName within the user's.
func (f *senderFlags) config(log *slog.Logger, terminal *console, stateName string) (source.Config, error) {
	if !f.DryRun {
		terminal.outliveReader(log)
	}
	// The topic to send to is checked once, together with whichever is needed first.
	var writable atomic.Bool
	require := func(ctx context.Context, needs ...topics.Need) error {
		if !writable.Load() {
			needs = append(needs, topics.Write(f.Topic))
		}
		if err := topics.Require(ctx, f.kafkaOptions(), log, needs...); err != nil {
			return err
		}
		writable.Store(true)
		return nil
	}
	cfg := source.Config{
		Kafka: f.kafkaOptions(), Topic: f.Topic, StateDir: f.StateDir, Source: f.Source,
		Memory: int64(f.Memory), ChunkSize: int64(f.ChunkSize), Log: log,
		Include: f.Include, Exclude: f.Exclude, OnError: source.OnError(f.OnError), DryRun: f.DryRun,
		Compression: source.Compression(f.Compression), RateLimit: int64(f.RateLimit), Connections: int(f.Connections),
		Prepare: func(ctx context.Context) error { return require(ctx) },
		OnResult: func(r source.Result) {
			switch {
			case r.Err != nil:
				log.Error("not sent", "file", r.File, "reason", r.Err)
			case r.Asked:
				log.Info("asked for a receipt", "path", r.Path)
			case f.DryRun && r.Size < 0:
				terminal.result("would send " + text.Safe(r.Path))
			case f.DryRun:
				terminal.result(fmt.Sprintf("would send %s (%s)", text.Safe(r.Path), byteSize(r.Size)))
			default:
				terminal.result(fmt.Sprintf("sent %s (%s)", text.Safe(r.Path), byteSize(r.Size)))
			}
		},
	}
	cfg.Receipts = source.Receipts{
		EventsTopic: f.EventsTopic, WaitFor: f.WaitFor,
		PrepareTopic: func(ctx context.Context, topic string) error { return require(ctx, topics.Read(topic)) },
		OnReceipt: func(r source.Result) {
			if r.Err != nil {
				log.Error("not published", "file", r.File, "reason", r.Err)
				return
			}
			terminal.result("published " + text.Safe(r.Path))
		},
	}
	// To package source, these would ask for its defaults.
	if f.Topic == "" {
		return cfg, usagef("--topic: is empty")
	}
	if f.Memory == 0 {
		return cfg, usagef("--memory: is 0")
	}
	var err error
	if cfg.Meta, err = f.Meta.metadata(); err != nil {
		return cfg, usagef("--meta: %w", err)
	}
	if cfg.Prefix, err = expandHost(f.Prefix); err != nil {
		return cfg, usagef("--prefix: %w", err)
	}
	if cfg.ReplyTo, err = expandHost(f.ReplyTo); err != nil {
		return cfg, usagef("--reply-to: %w", err)
	}
	if cfg.StateDir == "" {
		base, err := userStateDir()
		if err != nil {
			return cfg, usagef("--state-dir: is required, since %w", err)
		}
		cfg.StateDir = filepath.Join(base, "chunkline", stateName)
	}
	return cfg, nil
}

func expandHost(prefix string) (string, error) {
	const placeholder = "{host}"
	if strings.ContainsAny(strings.ReplaceAll(prefix, placeholder, ""), "{}") {
		return "", fmt.Errorf("%q has braces, and the only placeholder is %s", prefix, placeholder)
	}
	if !strings.Contains(prefix, placeholder) {
		return prefix, nil
	}
	host, err := os.Hostname()
	return strings.ReplaceAll(prefix, placeholder, host), err
}

func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// senderError makes a bad setting a usage error.
func senderError(err error) error {
	if bad, ok := errors.AsType[*source.ConfigError](err); ok {
		return usagef("--%s: %w", bad.Setting, bad.Err)
	}
	return err
}
