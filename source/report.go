package source

import (
	"errors"
	"fmt"
	"sync"

	"chunkline/source/internal/engine"
	"chunkline/source/internal/plan"
)

// results counts the planner's reports, and passes them and the progress to the caller.
type results struct {
	onResult, onReceipt func(Result)
	halts               bool

	sent, failed, unchanged int
	unpublished             int // of the sent
	last                    Result

	onProgress func(Progress)
	mu         sync.Mutex // guards progress, which advances on many goroutines
	progress   Progress
}

func (c *Config) newResults() *results {
	return &results{onResult: c.OnResult, onReceipt: c.OnReceipt, halts: c.OnError == Halt}
}

// report returns an error if the sender is to halt.
func (r *results) report(told plan.Report) (halt error) {
	result := Result{File: told.File.Local(), Size: told.File.Version.Size, Err: told.Err, Asked: told.ReceiptRequested}
	if told.Entry.ID != "" {
		result.Generation = told.Entry.Generation()
	}
	if result.Path = told.File.Path; !result.Asked {
		result.Omitted = told.Omitted
	}
	if told.Kind == plan.Answer && told.Err == nil {
		result.Kept = told.Entry.Kept
	}
	tell := r.onResult
	switch {
	case told.Kind == plan.Retracted:
		r.sent--
		return nil
	case told.Kind == plan.Unchanged:
		r.unchanged++
		r.advance(result.Size)
		return nil
	case told.Kind == plan.Answer:
		if tell = r.onReceipt; told.Err != nil {
			r.unpublished++
		}
	case told.Err == nil:
		r.sent++
	default:
		if r.failed++; told.Err == plan.ErrStillOpen { //nolint:errorlint // the error of a marker above the file wraps it
			r.advance(result.Size)
		}
		if r.halts && !told.Interrupted {
			halt = &engine.HaltError{File: result.File, Err: told.Err}
		}
	}
	if r.last = result; tell != nil {
		tell(result)
	}
	return halt
}

func (r *results) advance(bytes int64) {
	if r.onProgress == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress.Done += bytes
	// Files may have grown since they were counted.
	r.progress.Total = max(r.progress.Total, r.progress.Done)
	r.onProgress(r.progress)
}

// summary returns a run's error, given what ended it early if anything did.
func (r *results) summary(opts plan.Options, cause error) error {
	goal, failed := "sent", r.failed+r.unpublished
	switch {
	case opts.DryRun:
		goal = "fit to be sent"
	case errors.As(cause, new(*engine.HaltError)): // so the files were not all counted
		return fmt.Errorf("%w; %d files were sent, and any that were under way may still arrive", cause, r.sent)
	case opts.Receipts:
		goal = "published"
	}
	switch {
	case failed == 0:
		return cause
	case cause != nil:
		return fmt.Errorf("%d of %d files not %s: %w", failed, r.failed+r.sent, goal, cause)
	}
	return fmt.Errorf("%d of %d files not %s", failed, r.failed+r.sent, goal)
}
