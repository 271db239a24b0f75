package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"chunkline/cluster"
	"chunkline/cmd/internal/admin"
	"chunkline/cmd/internal/config"
	"chunkline/cmd/internal/output"
	"chunkline/coordinator"
	"chunkline/coordinator/api"
)

type clusterCmd struct {
	List           listMembersCmd    `cmd:"" help:"List the coordinators, with the state of each."`
	Add            addMemberCmd      `cmd:"" help:"Add a running coordinator, or change a member's address."`
	Remove         removeMemberCmd   `cmd:"" help:"Remove a coordinator."`
	TransferLeader transferLeaderCmd `cmd:"" help:"Transfer Raft leadership to another coordinator."`
	Backup         backupCmd         `cmd:"" help:"Save the ledger to a file."`
	Restore        restoreCmd        `cmd:"" help:"Replace the ledger of a running cluster with a backup."`
	Recover        recoverCmd        `cmd:"" help:"Make a stopped node a cluster of its own, when a majority is lost for good."`
}

type listMembersCmd struct{ queryFlags }

func (c *listMembersCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	members, err := client.Cluster(ctx)
	if err != nil {
		return err
	}
	if members.Leader == "" {
		err = admin.ErrNoLeader
	}
	return errors.Join(output.Print(out.Stdout, c.JSON, members, output.Cluster), err)
}

// changeFlags is what the commands that need a leader have in common.
type changeFlags struct {
	queryFlags
	Timeout time.Duration `default:"5m" placeholder:"DURATION" help:"How long to keep trying, through elections and while a node catches up (default: ${default})."`
}

// apply makes a change to the members, and prints the cluster as it is afterwards.
func (f *changeFlags) apply(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console, change admin.Change[api.Cluster]) error {
	after, err := change.Apply(ctx, client, log, f.Timeout)
	if err != nil {
		return err
	}
	return output.Print(out.Stdout, f.JSON, after, output.Cluster)
}

type addMemberCmd struct {
	Node string `arg:"" help:"The node, as ID=HOST:PORT."`
	changeFlags
}

func (c *addMemberCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console) error {
	peers, err := cluster.ParsePeers([]string{c.Node})
	if err != nil {
		return config.UsageError{Err: err}
	}
	return c.apply(ctx, client, log, out, admin.AddMember(peers[0]))
}

type removeMemberCmd struct {
	Node string `arg:"" help:"The node's id."`
	changeFlags
}

func (c *removeMemberCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console) error {
	return c.apply(ctx, client, log, out, admin.RemoveMember(c.Node))
}

type transferLeaderCmd struct {
	Node string `arg:"" optional:"" help:"The new leader's id (default: the follower with the longest log)."`
	changeFlags
}

func (c *transferLeaderCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console) error {
	return c.apply(ctx, client, log, out, admin.TransferLeader(c.Node))
}

type backupCmd struct {
	File string `arg:"" help:"The file to write, or - for standard output."`
	targetFlags
}

func (c *backupCmd) Run(ctx context.Context, client *api.Client, out *output.Console) error {
	// Find a node that answers first, since a hung one would use up a backup's long timeout.
	if _, err := client.Status(ctx); err != nil {
		return err
	}
	backup, err := client.Backup(ctx)
	if err != nil {
		return err
	}
	if c.File == "-" {
		_, err := out.Stdout.Write(backup)
		return err
	}
	if err := admin.WriteBackup(c.File, backup); err != nil {
		return fmt.Errorf("write the backup: %w", err)
	}
	out.Printf("saved %s to %s", config.ByteSize(len(backup)), c.File)
	return nil
}

type restoreCmd struct {
	File string `arg:"" help:"A file from chunkline cluster backup, or - for standard input."`
	changeFlags
}

func (c *restoreCmd) Run(ctx context.Context, client *api.Client, log *slog.Logger, out *output.Console) error {
	backup, err := admin.ReadBackup(c.File)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	restored, err := admin.Restore(backup).Apply(ctx, client, log, c.Timeout)
	if err != nil {
		return err
	}
	if c.JSON {
		return output.JSON(out.Stdout, restored)
	}
	out.Printf("restored %s", output.Restored(restored))
	return nil
}

// recoverCmd names its flags as the coordinator does, and so takes the top-level keys of its configuration.
type recoverCmd struct {
	ID      string      `required:"" placeholder:"ID" help:"The surviving node's name."`
	DataDir string      `required:"" type:"path" placeholder:"DIR" help:"Its data directory. The node must be stopped."`
	Peers   config.List `required:"" placeholder:"ID=HOST:PORT,..." help:"Its --peers, of which only its own address is kept."`
}

func (c *recoverCmd) Run(log *slog.Logger, out *output.Console) error {
	peers, err := cluster.ParsePeers(c.Peers)
	if err != nil {
		return config.Usagef("--peers: %w", err)
	}
	id, restored, err := coordinator.Recover(cluster.Config{ID: c.ID, Dir: c.DataDir, Peers: peers, Log: log})
	if err != nil {
		return err
	}
	out.Printf("recovered %s", output.Restored(restored))
	out.Printf("%s is now the only member of cluster %s: start it, then add the others on empty data directories", c.ID, id)
	return nil
}
