// Package admin holds the operator's tasks: changes of membership, backups, listings over
// many pages, key pairs, and the listing and retrying of dead letters.
package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chunkline/cluster"
	"chunkline/coordinator/api"
	"chunkline/source/retry"
)

// ErrNoLeader is returned while the coordinators have not elected a leader.
var ErrNoLeader = errors.New("the coordinators have no leader")

// Change is one attempt to change the cluster. It is given the cluster as it was before the first attempt.
type Change[T api.Cluster | api.Restored] func(ctx context.Context, client *api.Client, before api.Cluster) (T, error)

// Apply retries change through elections until it succeeds, is refused or times
// out. It fails at once if no coordinator can be reached to begin with.
func (change Change[T]) Apply(ctx context.Context, client *api.Client, log *slog.Logger, timeout time.Duration) (result T, err error) {
	const interval = 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	before, err := client.Cluster(ctx)
	if err != nil {
		return result, err
	}
	reason, logged := ErrNoLeader, time.Now()
	err = retry.Policy{Initial: interval, Max: interval}.Do(ctx, func() (err error) {
		if before.Leader == "" {
			before, err = client.Cluster(ctx)
			err = cmp.Or(err, ErrNoLeader)
		}
		if before.Leader != "" {
			result, err = change(ctx, client, before)
		}
		if err == nil || refused(err) {
			return backoff.Permanent(err)
		}
		if ctx.Err() == nil { // the timeout itself explains nothing
			reason = err
		}
		if time.Since(logged) > 5*time.Second {
			logged = time.Now()
			log.Info("still trying", "reason", reason)
		}
		return err
	})
	if err != nil && !refused(err) {
		err = fmt.Errorf("gave up: %w", reason)
	}
	return result, err
}

// refused reports whether err is a client error, which a retry would not change.
func refused(err error) bool {
	answer, ok := errors.AsType[*api.Error](err)
	return ok && answer.Status < http.StatusInternalServerError
}

// AddMember adds a node, and succeeds once the node has caught up and is a voter.
func AddMember(node cluster.Peer) Change[api.Cluster] {
	return func(ctx context.Context, client *api.Client, _ api.Cluster) (api.Cluster, error) {
		after, err := client.AddMember(ctx, api.NewMember{ID: node.ID, Address: node.Address})
		if err == nil && !slices.ContainsFunc(after.Members, func(m api.Member) bool { return m.ID == node.ID && m.Voter }) {
			err = fmt.Errorf("%s is catching up, and has no vote until this command has finished", node.ID)
		}
		return after, err
	}
}

// RemoveMember removes a node, and refuses an id that is not a member's.
func RemoveMember(id string) Change[api.Cluster] {
	return func(ctx context.Context, client *api.Client, before api.Cluster) (api.Cluster, error) {
		if !slices.ContainsFunc(before.Members, func(m api.Member) bool { return m.ID == id }) {
			return before, api.Errorf(http.StatusConflict, "%q is not a member (see chunkline cluster list)", id)
		}
		return client.RemoveMember(ctx, id)
	}
}

// TransferLeader makes a node the leader. An empty id stands for the follower with the longest log.
func TransferLeader(id string) Change[api.Cluster] {
	return func(ctx context.Context, client *api.Client, before api.Cluster) (api.Cluster, error) {
		to := cmp.Or(id, successor(before))
		if to == "" {
			return before, api.Errorf(http.StatusConflict, "no follower is up to take the lead")
		}
		after, err := client.TransferLeader(ctx, to)
		if err == nil && after.Leader != to {
			err = fmt.Errorf("%s does not lead yet", to)
		}
		return after, err
	}
}

func successor(c api.Cluster) string {
	var best api.Member
	for _, m := range c.Members {
		if m.State == "follower" && m.Problem == "" && m.LastIndex >= best.LastIndex {
			best = m
		}
	}
	return best.ID
}

// Restore replaces the ledger with a backup.
func Restore(backup []byte) Change[api.Restored] {
	return func(ctx context.Context, client *api.Client, _ api.Cluster) (api.Restored, error) {
		return client.Restore(ctx, backup)
	}
}

// ReadBackup returns a valid backup from the named file, or for - from standard input. So that a wrong
// file cannot fill the memory, a regular file is validated first, and a stream is refused at its first line.
func ReadBackup(name string) (_ []byte, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, errors.Unwrap(err) // the caller names the file
		}
		defer file.Close()
	}
	var backup bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && name != "-" {
		if err := api.ReadBackup(io.Discard, io.NewSectionReader(file, 0, info.Size())); err != nil {
			return nil, err
		}
		backup.Grow(int(info.Size()))
	}
	err = api.ReadBackup(io.Discard, io.TeeReader(file, &backup))
	return backup.Bytes(), err
}

// WriteBackup replaces the named file atomically, so an earlier backup stays whole until the new one is on disk.
func WriteBackup(name string, data []byte) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", name)
	}
	file, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// ListFiles joins the pages of a query, up to limit paths, or all of them if limit is 0.
func ListFiles(ctx context.Context, client *api.Client, query api.Query, limit int) (api.Page, error) {
	const maxPage = 1000 // the most that the API returns at once
	all := api.Page{Files: []api.Generation{}}
	for {
		query.After, query.Limit = all.Next, maxPage
		if limit > 0 {
			query.Limit = min(maxPage, limit-len(all.Files))
		}
		page, err := client.Files(ctx, query)
		all = api.Page{Files: append(all.Files, page.Files...), Cancelled: append(all.Cancelled, page.Cancelled...), Next: page.Next}
		if err != nil || all.Next == "" || len(all.Files) == limit {
			return all, err
		}
	}
}

// Status returns the status, with an error if there is no leader to vouch for it.
func Status(ctx context.Context, client *api.Client) (api.Status, error) {
	status, err := client.Status(ctx)
	if err == nil && status.Leader == "" {
		err = fmt.Errorf("%w, so what they know may be out of date", ErrNoLeader)
	}
	return status, err
}

// Pipeline returns the pipeline that the cluster serves.
func Pipeline(ctx context.Context, client *api.Client) (*api.Pipeline, error) {
	status, err := Status(ctx, client)
	if err == nil && status.Pipeline == nil {
		err = errors.New("there is no pipeline yet: the first worker to join sets it")
	}
	return status.Pipeline, err
}

// Replay sends request for one page after another, and calls each for every path as its page arrives.
func Replay(ctx context.Context, client *api.Client, request api.ReplayRequest, each func(api.Replayed)) (api.ReplayPage, error) {
	all := api.ReplayPage{Paths: []api.Replayed{}}
	for {
		page, err := client.Replay(ctx, request)
		for _, path := range page.Paths {
			each(path)
		}
		all.Paths, request.After = append(all.Paths, page.Paths...), page.Next
		if err != nil || page.Next == "" {
			return all, err
		}
	}
}
