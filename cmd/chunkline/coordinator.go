package main

import (
	"context"
	"fmt"
	"log/slog"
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

	serverFlags
	ledgerFlags `set:"max_paths=2000000"`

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
	for _, peer := range cfg.Node.Peers {
		if cfg.Security.TLS == nil && c.exposesToken(cfg.Security.Token, peer.Address) {
			return config.Usagef("--peers: the token would go to %s in the clear: set --tls-cert and --tls-key, or accept that with --insecure", peer.Address)
		}
	}
	listener, err := config.Listen(c.Listen, cfg.Security.Check)
	if err != nil {
		return err
	}
	return coordinator.Run(ctx, cfg, listener)
}

func (c *coordinatorCmd) config(log *slog.Logger) (coordinator.Config, error) {
	peers, err := cluster.ParsePeers(c.Peers)
	cfg := coordinator.Config{
		Node:     cluster.Config{ID: c.ID, Dir: c.DataDir, Peers: peers, ElectionTimeout: c.ElectionTimeout, SnapshotEntries: c.SnapshotEntries},
		Settings: c.settings(),
		Log:      log,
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
