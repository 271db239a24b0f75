package rig

import (
	"context"
	"fmt"
	"slices"
	"time"

	"chunkline/coordinator/api"
)

// Await repeats check until it returns nil. It gives up, with check's last error, when ctx
// ends, and at once if a child has ended unasked or has a data race.
func (n *ProcessGroup) Await(ctx context.Context, what string, check func() error) error {
	var lastErr error
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		if err := n.Check(); err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w; last seen: %w", what, ctx.Err(), lastErr)
		case <-time.After(pause):
		}
	}
}

// AwaitStatus returns the first status that ok accepts.
func (p *Pipeline) AwaitStatus(ctx context.Context, what string, ok func(api.Status) bool) (status api.Status, err error) {
	err = p.Await(ctx, what, func() (err error) {
		if status, err = p.API.Status(ctx); err == nil && !ok(status) {
			return fmt.Errorf("%+v", status)
		}
		return err
	})
	return status, err
}

// AwaitLeader returns the node that leads.
func (p *Pipeline) AwaitLeader(ctx context.Context) (*Coordinator, error) {
	status, err := p.AwaitStatus(ctx, "a leader", func(s api.Status) bool { return s.Leader != "" })
	if err != nil {
		return nil, err
	}
	return p.Coordinators[slices.IndexFunc(p.Coordinators, func(c *Coordinator) bool { return c.ID == status.Leader })], nil
}

// AwaitWorkers waits until the leader knows of just n workers, and they share the partitions evenly.
func (p *Pipeline) AwaitWorkers(ctx context.Context, n int) error {
	_, err := p.AwaitStatus(ctx, fmt.Sprintf("%d workers", n), func(s api.Status) bool {
		total, owned := int(p.config.Partitions), 0
		for _, w := range s.Workers {
			if len(w.Partitions) < total/len(s.Workers) {
				return false
			}
			owned += len(w.Partitions)
		}
		return s.Leader != "" && len(s.Workers) == n && (n == 0 || owned == total)
	})
	return err
}

// AwaitFile returns the first description of a path that ok accepts.
func (p *Pipeline) AwaitFile(ctx context.Context, path string, ok func(api.File) bool) (file api.File, err error) {
	err = p.Await(ctx, fmt.Sprintf("file %q", path), func() (err error) {
		if file, err = p.API.File(ctx, path); err == nil && !ok(file) {
			return fmt.Errorf("generation %s is %s (%s), with %d chunks and %v missing", file.ID, file.State, file.Reason, file.Chunks.Received, file.Chunks.Missing)
		}
		return err
	})
	return file, err
}

// AwaitState waits until a path's newest generation is in a state.
func (p *Pipeline) AwaitState(ctx context.Context, path string, state api.State) (api.File, error) {
	return p.AwaitFile(ctx, path, func(f api.File) bool { return f.State == state })
}

// AwaitCaughtUp waits until the group has committed every record.
func (p *Pipeline) AwaitCaughtUp(ctx context.Context) error {
	return p.Await(ctx, "the group to catch up", func() error { return p.caughtUp(ctx) })
}

func (p *Pipeline) caughtUp(ctx context.Context) error {
	lag, err := p.Lag(ctx)
	if err == nil && lag != 0 {
		return fmt.Errorf("the group's lag is %d", lag)
	}
	return err
}

// AwaitQuiet waits until the group's lag is 0, no file is under way, staging is empty and no
// draft is left, nor an upload open on any path that the ledger knows.
func (p *Pipeline) AwaitQuiet(ctx context.Context) error {
	return p.Await(ctx, "quiet", func() error {
		if err := p.caughtUp(ctx); err != nil {
			return err
		}
		files, err := p.Files(ctx)
		if err != nil {
			return err
		}
		for _, f := range files {
			if f.State == api.Receiving || f.State == api.Merging {
				return fmt.Errorf("%q is %s (%s)", f.Path, f.State, f.Reason)
			}
		}
		switch staged, err := p.Staged(ctx); {
		case err != nil:
			return err
		case len(staged) > 0:
			return fmt.Errorf("staging holds %d objects, such as %s", len(staged), staged[0])
		}
		if p.config.Directory {
			drafts, err := p.Drafts()
			if len(drafts) > 0 {
				return fmt.Errorf("the directory has the drafts %q", drafts)
			}
			return err
		}
		return p.noUploads(ctx, files)
	})
}

// Files lists the newest generation of every path that the ledger knows.
func (p *Pipeline) Files(ctx context.Context) (files []api.Generation, err error) {
	for query := (api.Query{Limit: 1000}); ; {
		page, err := p.API.Files(ctx, query)
		if err != nil {
			return nil, err
		}
		if files, query.After = append(files, page.Files...), page.Next; page.Next == "" {
			return files, nil
		}
	}
}
