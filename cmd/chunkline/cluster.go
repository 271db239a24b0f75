package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"chunkline/cluster"
	"chunkline/coordinator/api"
)

type clusterCmd struct {
	List           listMembersCmd    `cmd:"" help:"List the coordinators, and how each is."`
	Add            addMemberCmd      `cmd:"" help:"Add a running coordinator, or change a member's address."`
	Remove         removeMemberCmd   `cmd:"" help:"Remove a coordinator."`
	TransferLeader transferLeaderCmd `cmd:"" help:"Pass the lead to another coordinator."`
	Backup         backupCmd         `cmd:"" help:"Save the ledger to a file."`
	Restore        restoreCmd        `cmd:"" help:"Replace the ledger of a running cluster with a backup."`
	Recover        recoverCmd        `cmd:"" help:"Make a stopped node a cluster of its own, when a majority is lost for good."`
}

type listMembersCmd struct{ queryFlags }

func (c *listMembersCmd) Run(ctx context.Context, terminal *console) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	members, err := client.Cluster(ctx)
	if err != nil {
		return err
	}
	if members.Leader == "" {
		err = errNoLeader
	}
	return errors.Join(c.printCluster(terminal.stdout, members), err)
}

func (f *queryFlags) printCluster(w io.Writer, c api.Cluster) error {
	if f.JSON {
		return printJSON(w, c)
	}
	t := newTable(w)
	t.field("Cluster", cmp.Or(c.ID, "none"))
	t.field("Ledger", showFormat(c.Format))
	t.section("NODE", "ADDRESS", "STATE", "SUPPORTS", "LOG")
	for _, m := range c.Members {
		t.row(m.ID, m.Address, m.State, showFormat(m.MaxFormat), cmp.Or(m.Problem, fmt.Sprint(m.LastIndex)))
	}
	return t.Flush()
}

func showFormat(format uint32) string {
	if format == 0 {
		return "unknown"
	}
	return fmt.Sprint("format ", format)
}

var errNoLeader = errors.New("the coordinators have no leader")

// changeFlags is what the commands that need a leader have in common.
type changeFlags struct {
	queryFlags
	Timeout time.Duration `default:"5m" placeholder:"DURATION" help:"How long to keep trying, through elections and while a node catches up (default: ${default})."`
}

// withLeader calls step, with the cluster as it was at first, until it succeeds
// or is refused. It fails at once if no coordinator can be reached to begin with.
func (f *changeFlags) withLeader(ctx context.Context, log *slog.Logger, step func(context.Context, *api.Client, api.Cluster) error) error {
	client, err := f.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	before, err := client.Cluster(ctx)
	if err != nil {
		return err
	}
	last, told := errNoLeader, time.Now()
	for {
		if before.Leader != "" {
			err = step(ctx, client, before)
		} else if before, err = client.Cluster(ctx); before.Leader != "" {
			continue
		} else if err == nil {
			err = errNoLeader
		}
		if refusal, ok := errors.AsType[*api.Error](err); err == nil || ok && refusal.Status < http.StatusInternalServerError {
			return err
		}
		if ctx.Err() == nil {
			last = err
		}
		if time.Since(told) > 5*time.Second {
			told = time.Now()
			log.Info("still trying", "reason", last)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up: %w", last)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// refusal ends withLeader, as one from a coordinator would.
func refusal(format string, args ...any) error {
	return &api.Error{Status: http.StatusConflict, Message: fmt.Sprintf(format, args...)}
}

type addMemberCmd struct {
	Node string `arg:"" help:"The node, as ID=HOST:PORT."`
	changeFlags
}

func (c *addMemberCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	peers, err := cluster.ParsePeers([]string{c.Node})
	if err != nil {
		return usageError{err}
	}
	node := api.NewMember{ID: peers[0].ID, Address: peers[0].Address}
	var after api.Cluster
	if err := c.withLeader(ctx, log, func(ctx context.Context, client *api.Client, _ api.Cluster) (err error) {
		after, err = client.AddMember(ctx, node)
		if err == nil && !slices.ContainsFunc(after.Members, func(m api.Member) bool { return m.ID == node.ID && m.Voter }) {
			return fmt.Errorf("%s is catching up, and has no vote until this command has finished", node.ID)
		}
		return err
	}); err != nil {
		return err
	}
	return c.printCluster(terminal.stdout, after)
}

type removeMemberCmd struct {
	Node string `arg:"" help:"The node's id."`
	changeFlags
}

func (c *removeMemberCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	var after api.Cluster
	if err := c.withLeader(ctx, log, func(ctx context.Context, client *api.Client, before api.Cluster) (err error) {
		if !slices.ContainsFunc(before.Members, func(m api.Member) bool { return m.ID == c.Node }) {
			return refusal("%q is not a member (see chunkline cluster list)", c.Node)
		}
		after, err = client.RemoveMember(ctx, c.Node)
		return err
	}); err != nil {
		return err
	}
	return c.printCluster(terminal.stdout, after)
}

type transferLeaderCmd struct {
	Node string `arg:"" optional:"" help:"The new leader's id (default: the follower with the longest log)."`
	changeFlags
}

func (c *transferLeaderCmd) Run(ctx context.Context, log *slog.Logger, terminal *console) error {
	var after api.Cluster
	if err := c.withLeader(ctx, log, func(ctx context.Context, client *api.Client, before api.Cluster) (err error) {
		to := cmp.Or(c.Node, successor(before))
		if to == "" {
			return refusal("no follower is up to take the lead")
		}
		if after, err = client.TransferLeader(ctx, to); err == nil && after.Leader != to {
			return fmt.Errorf("%s does not lead yet", to)
		}
		return err
	}); err != nil {
		return err
	}
	return c.printCluster(terminal.stdout, after)
}

func successor(c api.Cluster) string {
	var best api.Member
	for _, m := range c.Members {
		if m.State == "follower" && m.LastIndex >= best.LastIndex {
			best = m
		}
	}
	return best.ID
}
