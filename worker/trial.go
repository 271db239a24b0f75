package worker

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chunkline/source/retry"
	"chunkline/storage"
)

const (
	firstTrialBackoff = 5 * time.Second
	maxTrialBackoff   = time.Hour
	trialSweepPeriod  = time.Minute
)

// storeGuarantee is how one of the guarantees stands on a store.
type storeGuarantee struct {
	name string
	storage.Finding
}

func (p storeGuarantee) verdict() string {
	if p.Weaker {
		return p.name + " is weaker on this store"
	}
	return p.name + " holds"
}

// guaranteesOn returns P1 and P2, and P6 if that is weaker.
func guaranteesOn(found storage.Findings) []storeGuarantee {
	guarantees := []storeGuarantee{{"P1 (whole files)", found.P1}, {"P2 (never an older file)", found.P2}}
	if found.P6.Weaker {
		guarantees = append(guarantees, storeGuarantee{"P6 (nothing left behind)", found.P6})
	}
	return guarantees
}

// storeStatus returns what the status says of the store: each finding, and a
// warning for each guarantee that is weaker.
func (w *Worker) storeStatus() (findings, warnings []string) {
	for _, p := range guaranteesOn(*w.findings.Load()) {
		findings = append(findings, p.verdict()+". "+p.Sentence)
		if p.Weaker {
			warnings = append(warnings, p.verdict())
		}
	}
	return findings, warnings
}

// tryStore runs the trial, which probes the store's capabilities, and logs its findings if
// they are the first or have changed. An incomplete trial holds nothing up, since the
// store is then used in the slower way that needs the least of it. The error refuses the store.
func (w *Worker) tryStore(ctx context.Context, first bool) (conclusive bool, refusal error) {
	c := w.config
	found, err := w.stores.Try(ctx)
	if ctx.Err() != nil {
		return false, nil //nolint:nilerr // a worker that is told to stop refuses nothing
	}
	if refusal := found.Refusal(); refusal != nil {
		return true, fmt.Errorf("%s: %w", c.Dest, refusal)
	}
	before := w.findings.Swap(&found)
	if !first && err == nil && *before == found {
		return true, nil
	}
	if !first && err != nil && before.Weaker() == found.Weaker() {
		c.Log.Debug("the trial of the store is still incomplete", "error", err)
		return false, nil
	}
	if err != nil {
		c.Log.Warn("the trial of the store is incomplete; using slower fallback checks, and trying again later", "error", err, "advice", found.Advice)
	}
	for _, p := range guaranteesOn(found) {
		level := slog.LevelInfo
		if p.Weaker {
			level = slog.LevelWarn
		}
		c.Log.Log(ctx, level, p.verdict(), "finding", p.Sentence)
	}
	return err == nil, nil
}

// repeatTrial retries an incomplete trial with backoff, since even a refusal may be an outage. It
// repeats a complete one at the longest delay, since the store or a proxy before it may be
// replaced. It returns once ctx has ended, or with an error that refuses the store.
func (w *Worker) repeatTrial(ctx context.Context, conclusive bool) (refusal error) {
	delays := backoff.ExponentialBackOff{InitialInterval: firstTrialBackoff, Multiplier: 2, MaxInterval: maxTrialBackoff}
	next := func() time.Duration {
		if conclusive {
			return maxTrialBackoff
		}
		return delays.NextBackOff()
	}
	for refusal == nil && retry.Sleep(ctx, next()) == nil {
		conclusive, refusal = w.tryStore(ctx, false)
	}
	return refusal
}

// sweepTrials removes the objects of workers that died during their trial. The
// ledger's sweep cannot, since a trial comes before the worker knows its cluster.
func (w *Worker) sweepTrials(ctx context.Context) {
	for retry.Sleep(ctx, trialSweepPeriod) == nil {
		if err := w.stores.Sweep(ctx); err != nil {
			w.config.Log.Debug("could not sweep the leftovers of trials", "error", err)
		}
	}
}
