package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	"chunkline/source/chunk"
)

// Store is what a URL names, such as a folder of a bucket or a directory. Each back end
// is a package whose Open returns one, without making a request.
type Store interface {
	// String is the URL in the one form that workers compare, with no slash at its end.
	String() string
	// Setup checks that the store can be used, and readies it. A permanent error comes
	// from a wrong setting, and any other from an outage. A worker calls it before all else.
	Setup(ctx context.Context) (permanent bool, err error)
	// Identify gives a destination its ID, after Setup. It is called again with the ID that the ledger remembers,
	// which a bucket takes over, since it may have lost its own.
	Identify(ctx context.Context, remembered string) error
	// ID tells the destination from any other, even at the same URL. Senders know the site by it.
	ID() string
	// MaxPath returns the length of the longest path that the store takes.
	MaxPath() int

	// Target returns the store as a destination. soleWriter promises that no other process writes to it.
	Target(soleWriter bool) Target
	// Staging returns a folder of the store as a staging area.
	Staging(folder string) Staging
	// StagingFolder is where a destination holds the staging area by default.
	StagingFolder() string
	Published
	Archive
	Tree

	// Try runs the trial, which finds out what safeguards the store honours, and leaves
	// nothing behind. The findings are valid even with an error, which says why something
	// could not be tested. The store is safe to use meanwhile, and Try may be called again.
	Try(ctx context.Context, use Use) (Findings, error)
	// Check runs the doctor's checks. It needs no Setup, and leaves nothing behind.
	Check(ctx context.Context, use Use) []Check
	// Sweep removes some of the leftovers that no ledger knows of. Calls must not overlap.
	Sweep(ctx context.Context) error
	// Reset removes what an earlier sole writer left unfinished and no sweep would
	// find. It is for a sole writer with a new ledger.
	Reset() error
}

// Use is what a pipeline does with a store.
type Use struct {
	Publishes, Stages bool
	Folder            string // of the staging area, or "" if that is the whole store
}

// Stores is a worker's destination and staging area.
type Stores struct {
	Dest    Store
	staging Store  // nil if Dest holds the staging area
	folder  string // of the staging area, within Dest
}

// NewStores checks that the two go together. If staging is nil, dest holds the staging area.
func NewStores(dest, staging Store) (Stores, error) {
	if staging == nil {
		return Stores{Dest: dest, folder: dest.StagingFolder()}, nil
	}
	folder, within := strings.CutPrefix(staging.String()+"/", dest.String()+"/")
	switch {
	case !within:
		return Stores{Dest: dest, staging: staging}, nil
	case !strings.HasPrefix(folder, chunk.Reserved+"/"):
		return Stores{}, fmt.Errorf("staging, %s, is among the delivered files: put it outside %s or within %[2]s/%s", staging, dest, chunk.Reserved)
	}
	return Stores{Dest: dest, folder: strings.TrimSuffix(folder, "/")}, nil
}

// Together reports whether the destination holds the staging area, so that both take the same space.
func (s Stores) Together() bool { return s.staging == nil }

func (s Stores) destUse() Use { return Use{Publishes: true, Stages: s.Together(), Folder: s.folder} }

// Staging returns a cluster's folder of the staging area.
func (s Stores) Staging(cluster string) Staging {
	return cmp.Or(s.staging, s.Dest).Staging(path.Join(s.folder, cluster))
}

// StagingURL returns the URL of the staging area.
func (s Stores) StagingURL() string {
	if s.Together() {
		return s.Dest.String() + "/" + s.folder
	}
	return s.staging.String()
}

// Setup readies both stores.
func (s Stores) Setup(ctx context.Context) (permanent bool, err error) {
	flag := "--dest"
	if permanent, err = s.Dest.Setup(ctx); err == nil && !s.Together() {
		flag = "--staging"
		permanent, err = s.staging.Setup(ctx)
	}
	if err != nil {
		return permanent, fmt.Errorf("%s: %w", flag, err)
	}
	return false, nil
}

// Try runs the trials of both stores, and returns the destination's findings.
func (s Stores) Try(ctx context.Context) (Findings, error) {
	var ofStaging Findings
	var stagingErr error
	var staging sync.WaitGroup
	if !s.Together() {
		staging.Go(func() { ofStaging, stagingErr = s.staging.Try(ctx, Use{Stages: true}) })
	}
	found, err := s.Dest.Try(ctx, s.destUse())
	if staging.Wait(); err == nil && stagingErr != nil {
		found.Advice, err = ofStaging.Advice, stagingErr
	}
	return found, err
}

// Check runs the doctor's checks of both stores.
func (s Stores) Check(ctx context.Context) []Check {
	checks := s.Dest.Check(ctx, s.destUse())
	if !s.Together() {
		checks = append(checks, s.staging.Check(ctx, Use{Stages: true})...)
	}
	return checks
}

// Sweep sweeps both stores.
func (s Stores) Sweep(ctx context.Context) error {
	if s.Together() {
		return s.Dest.Sweep(ctx)
	}
	return errors.Join(s.Dest.Sweep(ctx), s.staging.Sweep(ctx))
}
