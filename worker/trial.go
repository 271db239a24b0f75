package worker

import (
	"context"
	"log/slog"
	"time"

	"chunkline/storage"
)

const (
	firstTrialBackoff = 5 * time.Second
	maxTrialBackoff   = time.Hour
	trialSweepPeriod  = time.Minute
)

// tryStore runs the trial, and logs its findings if they are the first or have
// changed. A question that it leaves open holds nothing up, since the store is
// then used with the cautious means.
func (w *Worker) tryStore(ctx context.Context, first bool) (settled bool) {
	c := w.config
	var dest *storage.Location
	if c.Directory == nil {
		dest = &c.Dest
	}
	found, err := c.Store.Try(ctx, dest, c.Staging)
	if ctx.Err() != nil {
		return false
	}
	before := w.findings.Swap(&found)
	if !first && err != nil && before.Weaker() == found.Weaker() {
		c.Log.Debug("the trial of the store is still incomplete", "error", err)
		return false
	}
	if err != nil {
		c.Log.Warn("the trial of the store is incomplete; using the cautious means, and trying again later", "error", err, "advice", storage.Advice(err))
	}
	log := func(promise, sentence string, weaker bool) {
		level, message := slog.LevelInfo, promise+" holds"
		if weaker {
			level, message = slog.LevelWarn, promise+" is weaker on this store"
		}
		c.Log.Log(ctx, level, message, "finding", sentence)
	}
	p1, weaker := found.P1()
	log("P1 (whole files)", p1, weaker)
	p2, weaker := found.P2()
	log("P2 (never an older file)", p2, weaker)
	if p6, weaker := found.P6(); weaker {
		log("P6 (nothing left behind)", p6, weaker)
	}
	return err == nil
}

// repeatTrial goes on until every question is settled. Even a refusal may be an outage.
func (w *Worker) repeatTrial(ctx context.Context) {
	for backoff := firstTrialBackoff; sleep(ctx, backoff) == nil && !w.tryStore(ctx, false); {
		backoff = min(2*backoff, maxTrialBackoff)
	}
}

// sweepTrials removes the objects of workers that died during their trial. The
// ledger's sweep cannot, since a trial comes before the worker knows its cluster.
func (w *Worker) sweepTrials(ctx context.Context) {
	c := w.config
	places := []storage.Location{c.Staging}
	if c.Directory == nil {
		places = append(places, c.Dest)
	}
	for sleep(ctx, trialSweepPeriod) == nil {
		for _, at := range places {
			if err := c.Store.SweepTrials(ctx, at); err != nil {
				c.Log.Debug("could not sweep the leftovers of trials", "error", err)
			}
		}
	}
}
