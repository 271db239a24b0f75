package watcher

import (
	"context"
	"time"

	"chunkline/source/internal/tree"
)

const (
	// scanPauseFactor keeps scans of a large tree to about a tenth of the time.
	scanPauseFactor = 10
	// maxScanPause keeps one slow scan, as from a cold disk, from putting off the next for long.
	maxScanPause = 2 * time.Minute
	pruneEvery   = time.Hour
	// clockCorrection is a step back of the clock after which the journal may hold
	// misdated generations.
	clockCorrection = time.Hour
)

func (w *Watcher) scan(ctx context.Context) error {
	if err := w.checkRoot(); err != nil {
		return err
	}
	start := time.Now()
	w.scans++
	clear(w.notified)
	// Round drops the monotonic reading, which leaves the wall clock's.
	w.handleClockStep(start.Round(0).Sub(w.scanned.Round(0)) - start.Sub(w.scanned))
	w.scanned = start
	served, err := w.scanPath(ctx, ".")
	if err != nil {
		return err
	}
	for _, t := range w.files {
		if t.lastScan != w.scans {
			w.forget(t)
		}
	}
	w.reportWaiting()
	took := time.Since(start) - served
	w.nextScan = time.Now().Add(max(w.cfg.ScanEvery, took, min(scanPauseFactor*took, maxScanPause)))

	if time.Since(w.pruned) < pruneEvery {
		return nil
	}
	w.pruned = time.Now()
	if err := w.cfg.Journal.Prune(ctx, w.pruned, w.isPresent); err != nil {
		return err
	}
	return w.loadDates(ctx)
}

// handleClockStep has every idle file checked against the journal if the clock has stepped far back.
func (w *Watcher) handleClockStep(step time.Duration) {
	if step > -clockCorrection {
		return
	}
	w.cfg.Log.Warn("the clock has stepped back", "by", -step.Round(time.Second))
	w.distrustAll()
}

// distrustAll has the next scan check every idle file against the journal, and each busy one once it is idle.
func (w *Watcher) distrustAll() {
	now := time.Now()
	for _, t := range w.files {
		if t.missedEvents = t.busy; t.waiting == nil && !t.failed {
			t.recheckAt = now
		}
	}
}

// scanPath is statPath for a name that may be a large or slow tree. It keeps handing out files meanwhile, and
// returns the time spent on that.
func (w *Watcher) scanPath(ctx context.Context, name string) (served time.Duration, err error) {
	last := time.Now()
	err = w.visit(ctx, name, func() error {
		if time.Since(last) < tick {
			return nil
		}
		start := time.Now()
		err := w.serve(ctx)
		last = time.Now()
		served += last.Sub(start)
		return err
	})
	return served, err
}

// serve does those of Run's steps that keep the session busy, without waiting.
func (w *Watcher) serve(ctx context.Context) error {
	for range len(w.outcomes) {
		if err := w.handleOutcome(ctx, <-w.outcomes); err != nil {
			return err
		}
	}
	w.reportBacklog()
	if err := w.fillBatch(ctx); err != nil || len(w.batch.Files) == 0 {
		return err
	}
	select {
	case w.batches <- w.batch:
		w.batch = tree.Batch{}
	default:
	}
	return nil
}
