package source

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"chunkline/source/chunk"
	"chunkline/source/event"
	"chunkline/source/internal/receipt"
	"chunkline/source/internal/transfer"
)

// remindEvery is how long a sender waits for a receipt before it logs a warning.
const remindEvery = 30 * time.Second

// waiter matches events to the generations that Send has begun.
type waiter struct {
	groups  receipt.Groups
	advisor *receipt.Advisor
	results *results
	log     *slog.Logger
	changed chan struct{}
	record  *recorder // nil if receipts are not journaled

	// followed means that the caller takes each file's ending, to release markers and to send a failed delta's file again.
	followed bool

	mu      sync.Mutex
	endings []ending
	awaited map[string]*awaited // by generation id
}

// awaited is a generation that still lacks the outcome of sending it, or its receipt. Either may come first.
type awaited struct {
	generation chunk.Generation
	outcome    *transfer.Outcome
	answers    receipt.Answers
	failure    error
	resendable bool // that failure
}

// ending is the last that is heard of a generation, or of a file that got none.
type ending struct {
	transfer.Outcome      // whose Err may also be why it was not published
	leftOut          bool // by every group
	resend           bool // it is a delta that has failed, which has not been reported
}

func newWaiter(groups []string, r *results, log *slog.Logger) *waiter {
	return &waiter{
		groups: groups, advisor: receipt.NewAdvisor(groups, false, log), results: r, log: log,
		changed: make(chan struct{}, 1), awaited: map[string]*awaited{},
	}
}

// listen listens until stop is called. If listening fails, it calls fail.
func (w *waiter) listen(ctx context.Context, fail context.CancelCauseFunc, listener *receipt.Listener) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := listener.Run(ctx, w.handleEvents); ctx.Err() == nil {
			fail(err)
		}
	})
	return func() {
		cancel()
		running.Wait()
		listener.Close()
	}
}

func (w *waiter) begun(g chunk.Generation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaited[g.ID] = &awaited{generation: g}
}

func (w *waiter) handleOutcome(o transfer.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if a := w.awaited[o.Generation.ID]; a != nil && o.Err == nil {
		a.outcome = &o
		w.reportIfDone(a)
	} else {
		delete(w.awaited, o.Generation.ID)
		w.end(ending{Outcome: o})
	}
}

func (w *waiter) handleEvents(events []event.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range events {
		w.advisor.Heard(&e)
		a := w.awaited[e.Data.ID]
		switch {
		case a == nil || !w.groups.Counts(&e, a.generation) || a.failure != nil || w.groups.Satisfied(a.answers):
			continue
		case receipt.Delivered(&e):
			a.answers.Published = receipt.With(a.answers.Published, &e)
		case e.Type == event.TypeSkipped:
			w.advisor.Skipped(&e)
			if a.answers.Skipped = receipt.With(a.answers.Skipped, &e); w.groups.AllSkipped(a.answers) {
				a.failure = w.groups.LeftOut(&e)
			}
		case !a.answers.Has(e.Group()):
			a.failure, a.resendable = receipt.Failure(&e), receipt.Resendable(&e)
		}
		w.reportIfDone(a)
	}
}

func (w *waiter) reportIfDone(a *awaited) {
	if a.outcome == nil || a.failure == nil && !w.groups.Satisfied(a.answers) {
		return
	}
	delete(w.awaited, a.generation.ID)
	if a.failure == nil && w.record != nil {
		w.record.add(a.generation, a.answers)
	}
	e := ending{Outcome: *a.outcome, leftOut: w.groups.AllSkipped(a.answers), resend: a.resendable && a.outcome.Delta}
	if e.Err = a.failure; !e.resend {
		w.results.reportReceipt(e.File, a.generation, a.failure)
	}
	w.end(e)
}

func (w *waiter) end(e ending) {
	if w.followed {
		w.endings = append(w.endings, e)
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// takeEndings returns the endings since its last call.
func (w *waiter) takeEndings() (endings []ending) {
	w.mu.Lock()
	defer w.mu.Unlock()
	endings, w.endings = w.endings, nil
	return endings
}

// wait returns once every file that was sent has its receipt, or ctx ends.
func (w *waiter) wait(ctx context.Context) error {
	for {
		w.mu.Lock()
		left := len(w.awaited)
		w.mu.Unlock()
		if left == 0 {
			return nil
		}
		if err := w.pause(ctx, nil); err != nil {
			return err
		}
	}
}

// pause returns when a file may have ended or wake fires, or with an error when ctx ends. An outage of the pipeline
// causes no event, so it logs a warning when none has come for a while.
func (w *waiter) pause(ctx context.Context, wake <-chan time.Time) error {
	select {
	case <-wake:
	case <-w.changed:
	case <-time.After(remindEvery):
		w.remind()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

func (w *waiter) remind() {
	w.mu.Lock()
	left := slices.SortedFunc(maps.Values(w.awaited), byPath)
	left = slices.DeleteFunc(left, func(a *awaited) bool { return a.outcome == nil }) // still being sent
	w.mu.Unlock()
	if len(left) > 0 {
		w.log.Warn("still waiting for receipts; `chunkline status` and `chunkline files PATH` show what the pipeline is waiting for",
			"files", len(left), "first", left[0].generation.Path)
	}
}

func byPath(a, b *awaited) int { return strings.Compare(a.generation.Path, b.generation.Path) }

// giveUp reports the files that have no receipt as failed.
func (w *waiter) giveUp(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range slices.SortedFunc(maps.Values(w.awaited), byPath) {
		from := "any pipeline"
		if len(w.groups) > 0 {
			from = "group " + strings.Join(w.groups.Missing(a.answers), ", ")
		} else if len(a.answers.Skipped) > 0 {
			from += " (left out by group " + strings.Join(a.answers.Skipped, ", ") + ")"
		}
		a.failure = fmt.Errorf("no receipt from %s: %w", from, cause)
		w.reportIfDone(a)
	}
}
