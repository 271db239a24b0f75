// Package verify reads published files back, and compares them with what their senders said.
package verify

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"chunkline/coordinator/api"
	"chunkline/storage"
)

// Outcome is what was found at a path.
type Outcome string

const (
	Intact      Outcome = "intact"
	Replaced    Outcome = "replaced" // by a newer generation, since the ledger was asked
	Unpublished Outcome = "unpublished"
	Damaged     Outcome = "damaged"
	Missing     Outcome = "missing"
	Unreadable  Outcome = "unreadable"
)

// Bad reports whether a file that was published could not be read back as it was sent.
func (o Outcome) Bad() bool { return o == Damaged || o == Missing || o == Unreadable }

// Result is the verdict on one path.
type Result struct {
	Path     string  `json:"path"`
	Outcome  Outcome `json:"outcome"`
	Reason   string  `json:"reason,omitempty"`
	ID       string  `json:"id,omitempty"` // of the generation that is expected
	Expected Sums    `json:"expected,omitzero"`
	Found    Sums    `json:"found,omitzero"`
}

// Ledger is what a Verifier needs of *api.Client.
type Ledger interface {
	File(ctx context.Context, path string) (api.File, error)
	Files(ctx context.Context, q api.Query) (api.Page, error)
}

// Verifier checks one pipeline's files. It changes nothing. Its methods fail
// only if the ledger or the destination as a whole does.
type Verifier struct {
	Ledger Ledger
	Dest   storage.Published
}

// Path checks one path.
func (v Verifier) Path(ctx context.Context, path string) (Result, error) {
	file, err := v.Ledger.File(ctx, path)
	switch {
	case err != nil:
		return Result{}, err
	case file.Published != nil:
		return v.check(ctx, *file.Published)
	}
	reason := "its newest generation's state is " + string(file.State)
	if file.Reason != "" {
		reason += ": " + file.Reason
	}
	return Result{Path: path, Outcome: Unpublished, Reason: reason}, nil
}

// Prefix checks every path that begins with prefix, several at once. It calls
// report for one result at a time, as they come.
func (v Verifier) Prefix(ctx context.Context, prefix string, parallel int, report func(Result) error) error {
	var reporting sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	paths := make(chan api.Generation)
	group.Go(func() error {
		defer close(paths)
		return v.list(ctx, prefix, paths)
	})
	for range parallel {
		group.Go(func() error {
			for newest := range paths {
				result, err := v.listed(ctx, newest)
				if err == nil {
					reporting.Lock()
					err = report(result)
					reporting.Unlock()
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// list asks for a page only when it is needed, so that what it says is fresh.
func (v Verifier) list(ctx context.Context, prefix string, paths chan<- api.Generation) error {
	for query := (api.Query{Prefix: prefix, Limit: 200}); ; {
		page, err := v.Ledger.Files(ctx, query)
		if err != nil {
			return err
		}
		for _, newest := range page.Files {
			select {
			case paths <- newest:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if query.After = page.Next; page.Next == "" {
			return nil
		}
	}
}

func (v Verifier) listed(ctx context.Context, newest api.Generation) (Result, error) {
	if newest.State == api.Published {
		return v.check(ctx, newest)
	}
	// An earlier generation may be published.
	result, err := v.Path(ctx, newest.Path)
	if forgotten(err) {
		return Result{Path: newest.Path, Outcome: Unpublished, Reason: "the ledger has forgotten it"}, nil
	}
	return result, err
}

// reachable tells a destination that is down from a file that cannot be read.
// A reader need not be allowed the probe.
func (v Verifier) reachable(ctx context.Context) error {
	if err := v.Dest.Probe(ctx); err != nil && !storage.Denied(err) {
		return fmt.Errorf("the destination cannot be read: %w", err)
	}
	return nil
}
