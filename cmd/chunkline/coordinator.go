package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"chunkline/cluster"
	"chunkline/cmd/internal/config"
	"chunkline/coordinator"
)

type coordinatorCmd struct {
	ID      string      `required:"" placeholder:"ID" help:"This node's name in --peers."`
	DataDir string      `required:"" type:"path" placeholder:"DIR" help:"Where the Raft log and snapshots are kept."`
	Peers   config.List `required:"" placeholder:"ID=HOST:PORT,..." help:"All nodes, this one included; the same list on each."`
	Listen  string      `default:"127.0.0.1:7400" placeholder:"HOST:PORT" help:"Address for Raft, workers and the HTTP API (default: ${default})."`

	accessFlags
	ReadToken     string `placeholder:"TOKEN" help:"A second token, which can only read: status, files, metrics and the status page."`
	ReadTokenFile string `type:"path" placeholder:"FILE" help:"File that holds that token."`
	Insecure      bool   `help:"Listen beyond loopback without a token or client certificates."`

	Lease         time.Duration `default:"15s" placeholder:"DURATION" help:"Lease on a task: how long a worker keeps it without a heartbeat (default: ${default})."`
	ExpireAfter   time.Duration `default:"168h" placeholder:"DURATION" help:"How long a generation may go without progress while the consumer group has no lag (default: ${default})."`
	ForgetAfter   time.Duration `default:"336h" placeholder:"DURATION" help:"How long a finished path is remembered (default: ${default})."`
	MaxPaths      int64         `default:"2000000" placeholder:"N" help:"How many finished paths are remembered (default: ${default})."`
	MaxUnfinished int64         `default:"1000000" placeholder:"N" help:"Unfinished generations past which the one idle longest expires (default: ${default})."`
	MaxClockAhead time.Duration `default:"1h" placeholder:"DURATION" help:"How far file.created may be ahead of the coordinator's clock (default: ${default})."`

	ElectionTimeout time.Duration `default:"1s" placeholder:"DURATION" help:"Raft election timeout: how long followers wait for a silent leader (default: ${default})."`
	SnapshotEntries uint64        `default:"8192" placeholder:"N" help:"Log entries kept behind a snapshot, and the least between two; a large ledger waits for more (default: ${default})."`
}

func (c *coordinatorCmd) Run(ctx context.Context, log *slog.Logger) error {
	cfg, err := c.config(log)
	if err != nil {
		return config.UsageError{Err: err}
	}
	if cfg.Security, err = c.security(log); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	if err := cfg.Security.Check(listener.Addr()); err != nil {
		return config.UsageError{Err: err}
	}
	return coordinator.Run(ctx, cfg, listener)
}

func (c *coordinatorCmd) security(log *slog.Logger) (coordinator.Security, error) {
	credentials, err := c.credentials(log)
	if err != nil {
		return coordinator.Security{}, err
	}
	read, err := config.Token("read-token", c.ReadToken, c.ReadTokenFile)
	return coordinator.Security{TLS: credentials.TLS, Token: credentials.Token, ReadToken: read, Insecure: c.Insecure}, err
}

func (c *coordinatorCmd) config(log *slog.Logger) (coordinator.Config, error) {
	peers, err := cluster.ParsePeers(c.Peers)
	cfg := coordinator.Config{
		Node: cluster.Config{ID: c.ID, Dir: c.DataDir, Peers: peers, ElectionTimeout: c.ElectionTimeout, SnapshotEntries: c.SnapshotEntries},
		Settings: coordinator.Settings{
			Lease: c.Lease, ExpireAfter: c.ExpireAfter, ForgetAfter: c.ForgetAfter,
			MaxClockAhead: c.MaxClockAhead, MaxUnfinished: c.MaxUnfinished, MaxPaths: c.MaxPaths,
		},
		Log: log,
	}
	switch {
	case err != nil:
		return cfg, fmt.Errorf("--peers: %w", err)
	case !slices.ContainsFunc(peers, func(p cluster.Peer) bool { return p.ID == c.ID }):
		return cfg, fmt.Errorf("--peers: does not include this node, %q", c.ID)
	case c.ElectionTimeout < 50*time.Millisecond:
		return cfg, fmt.Errorf("--election-timeout: %s is below 50ms", c.ElectionTimeout)
	case c.SnapshotEntries == 0:
		return cfg, fmt.Errorf("--snapshot-entries: is 0")
	case len(peers)%2 == 0:
		log.Warn("an even number of coordinators survives no more failures than one fewer", "peers", len(peers))
	}
	return cfg, cfg.Settings.Check()
}
