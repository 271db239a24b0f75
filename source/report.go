package source

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"chunkline/source/chunk"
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
	manifest                error // why a mirror's manifest was not sent or applied

	// These are a run's account of the sites.
	awaited, resent, unrepaid int
	incomplete                int            // of the unpublished, those that some groups have
	lacking                   map[string]int // how many of those each other group lacks
	lags                      []plan.Lag

	onProgress func(Progress)
	mu         sync.Mutex // guards progress, which advances on many goroutines
	progress   Progress
}

func (c *Config) newResults() *results {
	return &results{onResult: c.OnResult, onReceipt: c.OnReceipt, halts: c.OnError == Halt, lacking: map[string]int{}}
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
	case told.Kind == plan.Dropped:
		result.Dropped = true
	case chunk.IsManifest(result.Path) && told.Kind != plan.Repeated: // which is no file of the user's
		if r.manifest = told.Err; told.Kind == plan.Answer || told.Kind == plan.Unchanged {
			tell = r.onReceipt
		} else if told.Kind != plan.Result {
			return nil
		}
	case told.Kind == plan.Retracted:
		r.sent--
		return nil
	case told.Kind == plan.Unchanged:
		r.unchanged++
		r.advance(result.Size)
		return nil
	case told.Kind == plan.Awaited:
		r.awaited++
		r.advance(result.Size)
		return nil
	case told.Kind == plan.Repeated:
		if result.To = groupsOf(told.Groups); told.Err != nil {
			r.unrepaid++
		} else if !result.Asked {
			r.resent++
		}
	case told.Kind == plan.Answer:
		if tell = r.onReceipt; told.Err != nil {
			r.unpublished++
		}
		// The error of a marker above the file wraps it.
		if incomplete, is := told.Err.(*plan.IncompleteError); is { //nolint:errorlint // see above
			r.incomplete++
			for _, group := range incomplete.Lack {
				r.lacking[group]++
			}
			result.Lacking = groupsOf(incomplete.Lack)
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
	case opts.Receipts && !opts.Mirror:
		goal = "published"
	}
	var parts []string
	total := r.failed + r.sent + r.awaited
	if failed > r.incomplete {
		parts = append(parts, fmt.Sprintf("%d of %d files not %s", failed-r.incomplete, total, goal))
	}
	for _, group := range slices.Sorted(maps.Keys(r.lacking)) {
		part := fmt.Sprintf("group %s lacks %d of %d files, which are published elsewhere", group, r.lacking[group], total)
		if i := slices.IndexFunc(r.lags, func(l plan.Lag) bool { return l.Group == group && l.Reason != "" }); i >= 0 {
			part += " (" + r.lags[i].Reason + ")"
		}
		parts = append(parts, part)
	}
	if r.unrepaid > 0 {
		parts = append(parts, fmt.Sprintf("%d files could not be sent again to the sites that lack them", r.unrepaid))
	}
	if opts.Mirror {
		parts = append(parts, r.mirrorFailures(cause)...)
	}
	switch {
	case len(parts) == 0:
		return cause
	case cause != nil:
		return fmt.Errorf("%s: %w", strings.Join(parts, "; "), cause)
	}
	return errors.New(strings.Join(parts, "; "))
}

// mirrorFailures says why a run has not left the running sites with its tree.
func (r *results) mirrorFailures(cause error) (parts []string) {
	for _, lag := range r.lags {
		if lag.Refuses {
			parts = append(parts, fmt.Sprintf("site %s: %s", lag.Group, lag.Reason))
		}
	}
	if r.manifest != nil && parts == nil && (cause == nil || !errors.Is(r.manifest, cause)) {
		parts = append(parts, "the mirror is not applied: "+r.manifest.Error())
	}
	return parts
}

// logSites gives a run's last lines about the sites.
func (r *results) logSites(log *slog.Logger, mirror bool) {
	if r.resent > 0 {
		log.Info("sent files again to the sites that lacked them", "files", r.resent)
	}
	for _, lag := range r.lags {
		if lag.Reason != "" && mirror && !lag.Refuses {
			log.Warn("a site has not applied the manifest; the next `send --mirror` sends it what it cannot get from Kafka", "site", lag.Group, "id", lag.Site, "reason", lag.Reason)
		} else if lag.Reason != "" && !mirror {
			log.Warn("a site lacks files; `send --changed` sends it those that it cannot get from Kafka",
				"site", lag.Group, "id", lag.Site, "files", lag.Files, "reason", lag.Reason)
		}
	}
}
